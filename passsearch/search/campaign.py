"""Readies a target for its search: its traits, its baseline, and the plain recipes that agree with it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import DeclinedError, FormatError
from passsearch.evaluate.builder import Traits
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.replayed import ReplayEvaluator, Workers
from passsearch.evaluate.targets import Target
from passsearch.formats.blobs import digest
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import TrialStore
from passsearch.model.forest import forest_for
from passsearch.processes import DEFAULT_SECONDS
from passsearch.search.leaders import Leaders
from passsearch.search.loop import Ranking, is_worth_ranking
from passsearch.search.space import Space, plain_recipes
from passsearch.search.tilings import tilings
from passsearch.transforms.registry import is_exact
from passsearch.workspace import Workspace

_MIN_COMPILE_SECONDS = 10.0
_COMPILE_SLOWDOWN_LIMIT = 6
_INHERITED = 4
_ROUND = 10


@dataclass(frozen=True)
class Campaign:
    target: Target
    traits: Traits
    agreeing: tuple[Recipe, ...]
    store: TrialStore
    # Recipes that won before: in the manifest, or on other recordings or another toolchain.
    inherited: tuple[Recipe, ...]
    compile_seconds: float
    note: str
    # Earlier runs' trials, counted coarsely: those that only opened the campaign make no round.
    earlier_rounds: int
    # The combinations of the kernel's declared parameters, in the order to try them.
    tilings: tuple[Recipe, ...] = ()
    # None where timing a candidate costs less than ranking it.
    ranking: Ranking | None = None

    def evaluator(self, workers: Workers) -> ReplayEvaluator:
        return ReplayEvaluator(workers, self.target, self.traits.summary, self.compile_seconds)

    @property
    def space(self) -> Space:
        return Space(self.target, self.traits, self.agreeing, self.tilings)


def open_campaign(workspace: Workspace, workers: Workers, target: Target, manifest: Manifest, rtol: float) -> Campaign:
    """Raises DeclinedError, with the reason, for a target that cannot be searched."""
    if not (gpu := workers.gpu_name(target)):
        raise DeclinedError(f"it was recorded for {target.kernel.identity.arch}, and no GPU here has that architecture")
    traits = workers.traits(target)
    if traits.obstacle:
        raise DeclinedError(traits.obstacle)
    evaluator = ReplayEvaluator(workers, target, traits.summary)
    opening = evaluator.open()
    if opening.obstacle:
        raise DeclinedError(opening.obstacle)
    # Times are comparable only on one recording, GPU, toolchain and tolerance.
    tolerance = target.tolerance(rtol)
    allowed = (tolerance.rtol, tolerance.atol) if tolerance.atol else tolerance.rtol
    conditions = digest(repr((opening.sample, gpu, traits.toolchain.model_dump_json(), allowed)), 8)
    sample = next(sample for sample in target.samples if sample.name == opening.sample)
    try:
        declared, objection = tuple(tilings(workspace, target.kernel, sample.recording.launch)), ""
    except DeclinedError as error:
        declared, objection = (), f"its parameters were not tried: {error}"
    if parameters := target.kernel.capture.parameters:
        # Trials under another declaration or source could lead, and then fail to compile.
        conditions = digest(conditions + parameters.model_dump_json(include={"declarations", "sources"}), 8)
    store = TrialStore(workspace.trials / f"{target.key}.{conditions}.jsonl")
    earlier_rounds = sum(1 for _ in store) // _ROUND
    started = time.monotonic()
    agreeing = _agreeing(evaluator, [r for r in plain_recipes(target, traits) if tolerance or is_exact(r)], store)
    seconds = max(_MIN_COMPILE_SECONDS, _COMPILE_SLOWDOWN_LIMIT * (time.monotonic() - started))
    note = f"vendor route only: {traits.llvm_obstacle}" if traits.llvm_obstacle else ""
    if not (note or agreeing):
        note = "vendor route only: LLVM's code does not give the same results"
    recipes = [*_from_manifest(manifest, target), *_from_stores(workspace, target, store.path)]
    usable = [recipe for recipe in recipes if recipe.block == target.block and (tolerance or is_exact(recipe))]
    surveyed = (found for survey in traits.surveys.values() for found in survey.notes)
    note = "; ".join(dict.fromkeys(filter(None, (note, objection, *surveyed))))
    seconds = min(seconds, DEFAULT_SECONDS)
    is_ranked = is_worth_ranking(evaluator, sample, opening)
    ranking = Ranking(sample, forest_for(gpu, workspace)) if is_ranked else None
    return Campaign(target, traits, agreeing, store, tuple(usable), seconds, note, earlier_rounds, declared, ranking)


def _agreeing(evaluator: Evaluator, recipes: Sequence[Recipe], store: TrialStore) -> tuple[Recipe, ...]:
    known = {trial.recipe.key: trial for trial in store if trial.recipe in recipes}
    for trial in evaluator.try_thoroughly([recipe for recipe in recipes if recipe.key not in known]):
        store.append(trial)
        known[trial.recipe.key] = trial
    right = (trial for trial in (known[recipe.key] for recipe in recipes) if trial.status == "ok")
    # Exact recipes that give one cubin here are taken to be one.
    first: dict[str, Recipe] = {}
    for trial in sorted(right, key=lambda trial: trial.error > 0):
        first.setdefault(trial.cubin if is_exact(trial.recipe) else trial.recipe.key, trial.recipe)
    return tuple(first.values())


def _from_manifest(manifest: Manifest, target: Target) -> list[Recipe]:
    """Entries for this kernel's name, even if its code has changed since."""
    identity = target.kernel.identity
    entries = (e for e in manifest.entries if (e.kernel.unit, e.kernel.name) == (identity.unit, identity.name))
    return [
        variant.recipe.replace(block=variant.recipe.block or target.block) for e in entries for variant in e.variants
    ]


def _from_stores(workspace: Workspace, target: Target, current: Path) -> Sequence[Recipe]:
    recipes = []
    for path in sorted(set(workspace.trials.glob(f"{target.key}.*.jsonl")) - {current}):
        try:
            recipes += [trial.recipe for trial in Leaders(TrialStore(path)).best()[:_INHERITED]]
        except FormatError:
            continue
    return recipes
