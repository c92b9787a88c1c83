"""Readies a target for its search: its traits, its baseline, and the plain recipes that agree with it."""

import contextlib
import itertools
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from passsearch.errors import DeclinedError
from passsearch.evaluate.appraisal import ORIGINAL, Appraisal
from passsearch.evaluate.builder import Traits
from passsearch.evaluate.evaluator import Evaluator
from passsearch.evaluate.measurer import Opening
from passsearch.evaluate.replayed import ReplayEvaluator, Workers
from passsearch.evaluate.targets import Sample, Target
from passsearch.formats.blobs import digest
from passsearch.formats.manifest import Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial, TrialStore
from passsearch.model.forest import forest_for, predicted_microseconds
from passsearch.model.headroom import Floor, floor_of
from passsearch.processes import DEFAULT_SECONDS
from passsearch.replay.executor import LONG_MICROSECONDS, differs_on
from passsearch.search.inheritance import from_manifest, from_stores, refitted
from passsearch.search.loop import Ranking, Timing, is_worth_ranking
from passsearch.search.space import Space, as_promised, changed, plain_recipes, topic_of
from passsearch.search.tilings import tilings
from passsearch.transforms.registry import is_exact, recipe_of, steps_of
from passsearch.workspace import Workspace

_MIN_COMPILE_SECONDS = 10.0
_COMPILE_SLOWDOWN_LIMIT = 6
_TRIED_AT_ONCE = 4
_RANKED_STARTS = 16
# A race's launches of the original, and its least time.
_RACE_RUNS, _RACE_SECONDS = 8, 0.2
_OTHER_RESULTS = "LLVM's code does not give the same results"
_HIDDEN_ROUNDING = "its results do not show whether LLVM's code rounds as the original does"

# Held while a target's memory is loaded.
Turn = contextlib.AbstractContextManager[None]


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
    baseline_us: float
    # The GPU time that confirming a winner should take.
    confirming_seconds: float
    # The combinations of the kernel's declared parameters, in the order to try them.
    tilings: tuple[Recipe, ...] = ()
    # None where timing a candidate costs less than ranking it.
    ranking: Ranking | None = None
    floor: Floor | None = None
    # Added to the count of trials so far, so that a resumed search does not repeat its draws.
    seed: int = 0
    # The choices whose steps no guard would admit on the recording.
    barred: tuple[str, ...] = ()
    # Its code may have passed the checks by luck.
    distrusts_llvm: bool = False

    @property
    def trials(self) -> Iterator[Trial]:
        for trial in self.store:
            yield trial.replace(status="wrong") if self.distrusts_llvm and trial.recipe.route == "llvm" else trial

    def evaluator(self, workers: Workers) -> ReplayEvaluator:
        return ReplayEvaluator(workers, self.target, self.traits.summary, self.compile_seconds)

    @property
    def space(self) -> Space:
        return Space(self.target, self.traits, self.agreeing, self.tilings, barred=self.barred)


def open_campaign(
    workspace: Workspace, workers: Workers, target: Target, manifest: Manifest, rtol: float, turn: Turn | None = None
) -> Campaign:
    """Raises DeclinedError, with the reason, for a target that cannot be searched."""
    if not (gpu := workers.gpu_name(target)):
        raise DeclinedError(f"it was recorded for {target.kernel.identity.arch}, and no GPU here has that architecture")
    traits = workers.traits(target)
    if traits.obstacle:
        raise DeclinedError(traits.obstacle)
    evaluator = ReplayEvaluator(workers, target, traits.summary)
    with turn or contextlib.nullcontext():
        started = time.monotonic()
        opening = evaluator.open()
        confirming = _confirming_seconds(target, opening, time.monotonic() - started)
    if opening.obstacle:
        raise DeclinedError(opening.obstacle)
    # Times are comparable only on one recording, GPU, toolchain and tolerance.
    tolerance = target.tolerance(rtol)
    allowed = (tolerance.rtol, tolerance.atol) if tolerance.atol else tolerance.rtol
    conditions = digest(repr((opening.sample, gpu, traits.toolchain.model_dump_json(), allowed)), 8)
    sample = next(sample for sample in target.samples if sample.name == opening.sample)
    try:
        declared, objection = (
            tuple(as_promised(tilings(workspace, target.kernel, sample.recording.launch), target, traits)),
            "",
        )
    except DeclinedError as error:
        declared, objection = (), f"its parameters were not tried: {error}"
    if parameters := target.kernel.capture.parameters:
        # Trials under another declaration or source could lead, and then fail to compile.
        conditions = digest(conditions + parameters.model_dump_json(include={"declarations", "sources"}), 8)
    if promised := [step.name for step in as_promised([Recipe(route="llvm")], target, traits)[0].steps]:
        conditions = digest(conditions + repr(promised), 8)
    store = TrialStore(workspace.trials / f"{target.key}.{conditions}.jsonl")

    def is_usable(recipe: Recipe) -> bool:
        return recipe.block == target.block and bool(tolerance or is_exact(recipe))

    old, started = as_promised(from_manifest(manifest, target), target, traits), time.monotonic()
    appraising = evaluator.appraise(ORIGINAL, sample) if workers.can_rank else None
    retried = _tried(evaluator, list(filter(is_usable, old))[:_TRIED_AT_ONCE], store)
    original = found if appraising and isinstance(found := appraising.result(), Appraisal) else None
    is_ranked = original and is_worth_ranking(original, opening, workers.cores)
    is_long = opening.microseconds >= LONG_MICROSECONDS
    ranking = Ranking(sample, forest_for(gpu, workspace), is_long=is_long) if is_ranked else None
    plain = [recipe for recipe in plain_recipes(target, traits) if tolerance or is_exact(recipe)]
    barring = workers.threads.submit(_barred_topics, evaluator, traits, plain[:1], sample)
    tried: Sequence[Trial] = ()
    if plain and ranking and is_long:
        tried, ranking = _tried_at_speed(evaluator, traits, plain, store, ranking, barring.result())
    if not any(trial.status == "ok" for trial in tried):
        tried = _tried(evaluator, plain, store)
    distrusts_llvm = not tolerance and _hides_rounding(traits, tried, store)
    agreeing = () if distrusts_llvm else _agreeing(plain, tried)
    seconds = min(max(_MIN_COMPILE_SECONDS, _COMPILE_SLOWDOWN_LIMIT * (time.monotonic() - started)), DEFAULT_SECONDS)
    note = f"vendor route only: {traits.llvm_obstacle}" if traits.llvm_obstacle else ""
    if not (note or agreeing):
        note = f"vendor route only: {_HIDDEN_ROUNDING if distrusts_llvm else _OTHER_RESULTS}"
    surveyed = (found for survey in traits.surveys.values() for found in survey.notes)
    space = Space(target, traits, agreeing, barred=barring.result())
    held = {trial.recipe.key for trial in retried if trial.score}
    earlier = as_promised(from_stores(workspace, target, store.path), target, traits)
    refits = (refitted(recipe, space) for recipe in old if recipe.key not in held)
    inherited = filter(is_usable, (*refits, *old, *earlier))
    return Campaign(
        target=target,
        traits=traits,
        agreeing=agreeing,
        store=store,
        inherited=tuple(recipe for recipe in inherited if not (distrusts_llvm and recipe.route == "llvm")),
        compile_seconds=seconds,
        note="; ".join(dict.fromkeys(filter(None, (note, objection, *surveyed)))),
        baseline_us=opening.microseconds,
        confirming_seconds=confirming,
        seed=zlib.crc32(os.fsencode(os.environ.get("PASSSEARCH_SEED", ""))),
        barred=barring.result(),
        distrusts_llvm=distrusts_llvm,
        tilings=declared,
        ranking=ranking,
        floor=floor_of(original.workload, gpu, target.kernel.identity.arch) if original and original.workload else None,
    )


def _confirming_seconds(target: Target, opening: Opening, loading_seconds: float) -> float:
    """Opening loads four sets of inputs. Confirming loads a fifth, and two for each other recording, and races."""
    race, count = max(_RACE_SECONDS, _RACE_RUNS * opening.microseconds / 1e6), len(target.samples)
    return loading_seconds * (2 * count - 1) / 4 + 2 * count * race


def _barred_topics(
    evaluator: ReplayEvaluator, traits: Traits, plain: Sequence[Recipe], sample: Sample
) -> tuple[str, ...]:
    """A fact that fails beside all the others would fail in every recipe, and most recipes would have it."""
    if not plain:
        return ()
    # The first start knows every fact.
    knowing = next(Space(evaluator.target, traits, plain).starts())
    if not evaluator.is_refused(knowing, sample):
        return ()
    topics = dict.fromkeys(topic_of(step) for step in steps_of(knowing) if step not in steps_of(plain[0]))
    return tuple(topic for topic in topics if evaluator.is_refused(changed(knowing, {topic: ()}), sample) is False)


def _tried(evaluator: Evaluator, recipes: Sequence[Recipe], store: TrialStore) -> list[Trial]:
    """Thoroughly, but for those that the store has."""
    known = {trial.recipe.key: trial for trial in store if trial.recipe in recipes} if recipes else {}
    new = {recipe.key: recipe for recipe in recipes if recipe.key not in known}
    for future in [evaluator.submit(recipe, is_thorough=True) for recipe in new.values()]:
        store.append(trial := future.result())
        known[trial.recipe.key] = trial
    return [known[recipe.key] for recipe in recipes]


def _agreeing(plain: Sequence[Recipe], trials: Sequence[Trial]) -> tuple[Recipe, ...]:
    right = ((recipe, trial) for recipe, trial in zip(plain, trials, strict=True) if trial.status == "ok")
    # Exact recipes that give one cubin here are taken to be one.
    first: dict[str, Recipe] = {}
    for recipe, trial in sorted(right, key=lambda pair: pair[1].error > 0):
        first.setdefault(trial.cubin if is_exact(recipe) else recipe.key, recipe)
    return tuple(first.values())


def _hides_rounding(traits: Traits, modes: Iterable[Trial], every: Iterable[Trial]) -> bool:
    """Where a kernel stores only a choice, such as which sum is greatest, a wrong rounding rarely shows.

    Those that pass may have been lucky if one shows on tiny inputs alone, or if two that round differently both pass.
    """
    if traits.summary.stores_floats:
        return False
    codes = defaultdict(set)
    for trial in modes:
        if trial.status == "ok":
            twin = recipe_of(trial.recipe.route, (step.rounding_twin for step in steps_of(trial.recipe)))
            codes[twin.key].add(trial.cubin)
    passes_either_way = any(len(cubins) > 1 for cubins in codes.values())
    return passes_either_way or any(trial.detail == differs_on("tiny") for trial in every)


def _tried_at_speed(
    evaluator: ReplayEvaluator,
    traits: Traits,
    plain: Sequence[Recipe],
    store: TrialStore,
    ranking: Ranking,
    barred: Sequence[str],
) -> tuple[Sequence[Trial], Ranking]:
    """Plain recipes are as slow as the original. So each is tried with the steps of the likeliest winner."""

    def starts(recipe: Recipe) -> list[Recipe]:
        space = Space(evaluator.target, traits, [recipe], with_vendor=False, barred=barred)
        return list(itertools.islice(space.starts(), _RANKED_STARTS))

    results = [future.result() for future in [evaluator.appraise(r, ranking.sample) for r in starts(plain[0])]]
    predicted = {
        place: predicted_microseconds(result.features, ranking.forest)
        for place, result in enumerate(results)
        if isinstance(result, Appraisal) and result.features
    }
    if not predicted:
        return (), ranking
    likeliest = min(predicted, key=predicted.__getitem__)
    trials = _tried(evaluator, [starts(recipe)[likeliest] for recipe in plain], store)
    best = max(trials, key=lambda trial: trial.score)
    leader = Timing(best.microseconds, predicted[likeliest]) if best.score and best.microseconds else None
    return trials, replace(ranking, leader=leader)
