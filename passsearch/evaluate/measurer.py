"""Checks and times candidates on the one executor that owns a GPU."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import PassSearchError
from passsearch.evaluate.builder import Built
from passsearch.evaluate.checker import WRITES_NOTHING, Checker
from passsearch.evaluate.evaluator import Uneven
from passsearch.evaluate.slices import LEAST_MICROSECONDS, Slicer
from passsearch.evaluate.statistics import MIN_SPEEDUP, Estimate, estimate, is_loss
from passsearch.evaluate.targets import Target
from passsearch.formats.manifest import Evidence
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.recipe import Recipe
from passsearch.formats.recording import Launch, Recording
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import refusal
from passsearch.replay.executor import LONG_MICROSECONDS, Candidate, Case, Executor, Outcome
from passsearch.transforms.choices import Generality
from passsearch.transforms.registry import generality, is_exact, narrowed
from passsearch.workspace import Workspace

ExecutorFactory = Callable[[Workspace, Sequence[Recording]], Executor]

# A candidate whose first run is this much slower than the best is not timed again.
_CONTENDER = 1.15
# And one whose slice is this much slower is not run whole.
_OUTRUN = 1.5
_REMEMBERED_CUBINS = 4096
# Begins an objection that is no evidence against the candidate.
UNJUDGED = "it cannot be judged"


@dataclass(frozen=True)
class Opening:
    """Either why a target cannot be searched, or the recording that trials run on."""

    obstacle: str = ""
    sample: str = ""
    microseconds: float = 0.0


@dataclass
class _Bench:
    tolerance: Tolerance
    checker: Checker[Candidate]
    recorded: Case
    perturbed: list[Case]
    extremes: list[Case]
    baseline_us: float
    # By generality: the best of the candidates that serve at least so many sizes.
    best_us: list[float]
    slicer: Slicer | None
    # By machine code and tolerance, with whether each was thorough.
    outcomes: OrderedDict[tuple[str, float], tuple[Outcome, bool]] = field(default_factory=OrderedDict)


class Measurer:
    """Takes one call at a time. Every speed-up is over a baseline that it has timed itself."""

    def __init__(self, workspace: Workspace, targets: Sequence[Target], rtol: float, factory: ExecutorFactory) -> None:
        self.targets = {target.key: target for target in targets}
        self._rtol = rtol
        self._executor = factory(workspace, [sample.recording for target in targets for sample in target.samples])
        self._checkers: dict[Tolerance, Checker[Candidate]] = {}
        self._benches: dict[str, _Bench] = {}

    def device(self) -> tuple[str, int]:
        return self._executor.device()

    def open(self, key: str, summary: KernelSummary) -> Opening:
        target, obstacles = self.targets[key], []
        tolerance = target.tolerance(self._rtol)
        checker = self._checkers.setdefault(tolerance, Checker(self._executor, tolerance.limit))
        for sample in target.samples:
            recorded = Case(
                sample.name, sample.recording, summary, follows_itself=target.follows_itself, atol=tolerance.atol
            )
            perturbed = target.obstacle(sample) or checker.open(recorded)
            if not isinstance(perturbed, str):
                time = checker.baseline(recorded).microseconds
                slicer = Slicer(self._executor, recorded) if time >= LEAST_MICROSECONDS else None
                best = [time] * len(Generality)
                bench = _Bench(tolerance, checker, recorded, perturbed, checker.extremes(recorded), time, best, slicer)
                self._benches.setdefault(key, bench)
                return Opening(sample=sample.name, microseconds=time)
            if not (target.obstacle(sample) or checker.obstacle(recorded)):
                # Its results vary on perturbed inputs alone, which another recording would only hide.
                return Opening(perturbed)
            obstacles.append(perturbed)
        return Opening(obstacles[0])

    def trial(
        self, key: str, summary: KernelSummary, built: Built, is_thorough: bool = False, rtol: float | None = None
    ) -> Trial:
        bench = self._bench(key, summary)
        rtol = bench.tolerance.limit if rtol is None else rtol
        if reason := refusal(built.guard, bench.recorded.recording):
            return built.trial("guard-fails", detail=reason)
        outcome, was_thorough = bench.outcomes.get((built.code, rtol), (None, False))
        if outcome and outcome.status == "ok" and is_thorough and was_thorough:
            outcome = self._timed_again(bench, built, rtol, outcome)
        elif outcome is None or is_thorough:
            least = bench.slicer.least_time(built) if bench.slicer and not is_thorough else 0.0
            if (lag := least / bench.best_us[generality(built.recipe)]) > _OUTRUN:
                detail = f"on a slice of its grid, it was about {lag:.1f} times slower than the best"
                return built.trial("outrun", detail=detail)
            outcome = self._measure(bench, built, rtol, is_thorough)
            bench.outcomes[built.code, rtol] = outcome, is_thorough
            if len(bench.outcomes) > _REMEMBERED_CUBINS:
                bench.outcomes.popitem(last=False)
        time = round(outcome.microseconds, 3) or None
        return built.trial(
            outcome.status,
            detail=outcome.detail,
            microseconds=time,
            speedup=round(bench.baseline_us / time, 4) if time else None,
            error=outcome.error,
        )

    def confirm(self, key: str, summary: KernelSummary, built: Built) -> Evidence | str:
        """Fresh runs on every recording that the guard admits. Returns the evidence, or why it is no win."""
        bench = self._bench(key, summary)
        checker = bench.checker
        races, raced, error, perturbed_count = [], [], 0.0, 0
        for sample in self.targets[key].samples:
            recorded = replace(bench.recorded, name=sample.name, recording=sample.recording)
            if refusal(built.guard, sample.recording):
                continue
            # A launch that writes nothing is no evidence for a variant, but can be evidence against it.
            if (obstacle := checker.obstacle(recorded)) not in ("", WRITES_NOTHING):
                return f"{UNJUDGED}: on one recording, {obstacle}"
            is_main = sample.name == bench.recorded.name
            perturbed = checker.perturbed(recorded, first_only=not is_main) + bench.extremes * is_main
            if (outcome := checker.check(built.candidate, (recorded, *perturbed), guard=built.guard)).status != "ok":
                return outcome.detail
            error, perturbed_count = max(error, outcome.error), perturbed_count + len(perturbed)
            if is_main or not obstacle:
                races.append(self._executor.race(recorded, built.candidate))
                raced.append(sample)
        if not races or not all(race.baseline for race in races):
            return f"{UNJUDGED}: it could not be timed"
        result = estimate(races, [sample.weight for sample in raced])
        if not result.is_win:
            return _objection(result, [sample.recording.launch for sample in raced], built.recipe, bench.recorded)
        return Evidence(
            kind="measured",
            gpu=self.device()[0],
            baseline_us=round(result.baseline_us, 2),
            variant_us=round(result.variant_us, 2),
            speedup=round(result.speedup, 3),
            interval=(round(result.interval[0], 3), round(result.interval[1], 3)),
            recordings=len(races),
            perturbed_inputs=perturbed_count,
        ).within(bench.tolerance if error or not is_exact(built.recipe) else Tolerance())

    def close(self) -> None:
        self._executor.close()

    def _bench(self, key: str, summary: KernelSummary) -> _Bench:
        """A measurer that takes over from a lost one opens the target itself."""
        if key not in self._benches and (obstacle := self.open(key, summary).obstacle):
            name = self.targets[key].kernel.code.name
            raise PassSearchError(f"after a worker was lost, {name} cannot go on: {obstacle}. Run `tune` again.")
        return self._benches[key]

    def _timed_again(self, bench: _Bench, built: Built, rtol: float, earlier: Outcome) -> Outcome:
        """For code that has passed every perturbed input. A second timing tells nothing new about a long launch."""
        if earlier.microseconds >= LONG_MICROSECONDS:
            return earlier
        outcome = self._executor.evaluate(bench.recorded, built.candidate, rtol, math.inf)
        return replace(outcome, error=max(outcome.error, earlier.error))

    def _measure(self, bench: _Bench, built: Built, rtol: float, is_thorough: bool) -> Outcome:
        time_below = math.inf if is_thorough else _CONTENDER * bench.best_us[0] + 10
        outcome = self._executor.evaluate(bench.recorded, built.candidate, rtol, time_below)
        if outcome.status != "ok":
            return outcome
        time, level = outcome.microseconds, generality(built.recipe)
        if bench.slicer:
            bench.slicer.learn(built, time)
        # One that leads only its generality sets the bar for slices, so it must be right too.
        if not (
            is_thorough or time < min(time_below, bench.baseline_us) or (bench.slicer and time < bench.best_us[level])
        ):
            return outcome
        # The search builds on a new leader. Were it wrong on extremes, all of its finalists could be.
        extremes = bench.extremes * (is_thorough or MIN_SPEEDUP * time < bench.best_us[level])
        checked = bench.checker.check(built.candidate, bench.perturbed + extremes, rtol, built.guard)
        checked = replace(checked, microseconds=time, error=max(checked.error, outcome.error))
        if checked.status == "ok" and checked.error <= bench.tolerance.limit:
            bench.best_us[: level + 1] = (min(best, time) for best in bench.best_us[: level + 1])
        return checked


def _objection(result: Estimate, launches: Sequence[Launch], recipe: Recipe, main: Case) -> str:
    faster = [launch for launch, speedup in zip(launches, result.each, strict=True) if speedup >= MIN_SPEEDUP]
    slower = [launch for launch, speedup in zip(launches, result.each, strict=True) if is_loss(speedup)]
    if not (faster and slower):
        return f"its gain did not hold in fresh runs ({result.speedup:.3f}x)"
    objection = Uneven(f"it gave {max(result.each):.3f}x on one recording, but {min(result.each):.3f}x on another")
    # The main recording must stay, since it has the most checks.
    if main.recording.launch in faster and (narrower := narrowed(recipe, main.summary, faster, slower)):
        objection.narrower = narrower
        return objection
    return str(objection)
