"""Readies a target for its search: its traits, its baseline, and the fusion modes that agree with it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.compile.sandbox import DEFAULT_SECONDS
from passsearch.errors import DeclinedError, FormatError
from passsearch.formats.blobs import digest
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import EXACT_FUSIONS, INEXACT_FUSIONS, Fusion, Recipe
from passsearch.formats.trials import Trial, TrialStore
from passsearch.model.forest import forest_for
from passsearch.search.builder import Traits
from passsearch.search.cluster.workers import Subject, Workers
from passsearch.search.leaders import Leaders
from passsearch.search.lines import Ranking, is_worth_ranking
from passsearch.search.space import Space, plain_recipe
from passsearch.search.targets import Target
from passsearch.search.tilings import tilings
from passsearch.workspace import Workspace

_MIN_COMPILE_SECONDS = 10.0
_COMPILE_SLOWDOWN_LIMIT = 6
_INHERITED = 4
_ROUND = 10


@dataclass(frozen=True)
class Campaign:
    target: Target
    traits: Traits
    fusions: tuple[Fusion, ...]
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

    @property
    def subject(self) -> Subject:
        return Subject(self.target, self.traits.summary, self.compile_seconds)

    @property
    def space(self) -> Space:
        return Space(self.target, self.traits, self.fusions, self.tilings)


def open_campaign(workspace: Workspace, workers: Workers, target: Target, manifest: Manifest, rtol: float) -> Campaign:
    """Raises DeclinedError, with the reason, for a target that cannot be searched."""
    if not (gpu := workers.gpu_name(target)):
        raise DeclinedError(f"it was recorded for {target.kernel.identity.arch}, and no GPU here has that architecture")
    traits = workers.traits(target)
    if traits.obstacle:
        raise DeclinedError(traits.obstacle)
    opening = workers.open(target, traits.summary)
    if opening.obstacle:
        raise DeclinedError(opening.obstacle)
    # Times are comparable only on one recording, GPU, toolchain and tolerance.
    conditions = digest(repr((opening.sample, gpu, traits.toolchain.model_dump_json(), rtol)), 8)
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
    fusions = () if traits.llvm_obstacle else _agreeing_fusions(workers, target, traits, store, rtol)
    seconds = max(_MIN_COMPILE_SECONDS, _COMPILE_SLOWDOWN_LIMIT * (time.monotonic() - started))
    note = f"vendor route only: {traits.llvm_obstacle}" if traits.llvm_obstacle else ""
    if not (note or fusions):
        note = "vendor route only: LLVM's code does not give the same results"
    recipes = [*_from_manifest(manifest, target), *_from_stores(workspace, target, store.path)]
    usable = [recipe for recipe in recipes if recipe.block == target.block and (rtol or not recipe.is_inexact)]
    note = "; ".join(dict.fromkeys(filter(None, (note, objection, *traits.layouts.declined))))
    seconds = min(seconds, DEFAULT_SECONDS)
    is_ranked = is_worth_ranking(workers, Subject(target, traits.summary, DEFAULT_SECONDS), sample, opening)
    ranking = Ranking(sample, forest_for(gpu, workspace)) if is_ranked else None
    return Campaign(target, traits, fusions, store, tuple(usable), seconds, note, earlier_rounds, declared, ranking)


def _agreeing_fusions(
    workers: Workers, target: Target, traits: Traits, store: TrialStore, rtol: float
) -> tuple[Fusion, ...]:
    exact = EXACT_FUSIONS if traits.summary.has_products else EXACT_FUSIONS[:1]
    recipes = [plain_recipe(target, fusion) for fusion in (*exact, *(INEXACT_FUSIONS if rtol else ()))]
    known = {trial.recipe.key: trial for trial in store if trial.recipe in recipes}
    untried = [recipe for recipe in recipes if recipe.key not in known]
    for trial in workers.try_all(Subject(target, traits.summary, DEFAULT_SECONDS), untried, is_thorough=True):
        store.append(trial)
        known[trial.recipe.key] = trial
    trials: list[Trial] = [known[recipe.key] for recipe in recipes]
    agreeing = sorted((trial for trial in trials if trial.status == "ok"), key=lambda trial: trial.error > 0)
    # Modes that give one cubin here are taken to be one mode.
    first = {(t.cubin, t.recipe.is_inexact and t.recipe.fusion): t.recipe.fusion for t in reversed(agreeing)}
    return tuple(trial.recipe.fusion for trial in agreeing if trial.recipe.fusion in first.values())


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
