"""Checks and times candidates on the one executor that owns a GPU."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import PassSearchError
from passsearch.evaluate.builder import Built
from passsearch.evaluate.checker import WRITES_NOTHING, Checker
from passsearch.evaluate.statistics import estimate
from passsearch.evaluate.targets import Target
from passsearch.formats.manifest import Evidence
from passsearch.formats.project.tolerance import Tolerance
from passsearch.formats.recording import Recording
from passsearch.formats.results.trials import Trial
from passsearch.guard.admission import refusal
from passsearch.replay.executor import Candidate, Case, Executor, Outcome
from passsearch.transforms.registry import is_exact
from passsearch.workspace import Workspace

ExecutorFactory = Callable[[Workspace, Sequence[Recording]], Executor]

# A candidate whose first run is this much slower than the best is not timed again.
_CONTENDER = 1.15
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
    best_us: float
    outcomes: OrderedDict[tuple[str, float], Outcome] = field(default_factory=OrderedDict)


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
                bench = _Bench(tolerance, checker, recorded, perturbed, checker.extremes(recorded), time, time)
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
            return Trial(recipe=built.recipe, status="guard-fails", detail=reason, cubin=built.code)
        outcome = None if is_thorough else bench.outcomes.get((built.code, rtol))
        if outcome is None:
            outcome = bench.outcomes[built.code, rtol] = self._measure(bench, built, rtol, is_thorough)
            if len(bench.outcomes) > _REMEMBERED_CUBINS:
                bench.outcomes.popitem(last=False)
        time = round(outcome.microseconds, 3) or None
        return Trial(
            recipe=built.recipe,
            status=outcome.status,
            detail=outcome.detail,
            cubin=built.code,
            microseconds=time,
            speedup=round(bench.baseline_us / time, 4) if time else None,
            error=outcome.error,
        )

    def confirm(self, key: str, summary: KernelSummary, built: Built) -> Evidence | str:
        """Fresh runs on every recording that the guard admits. Returns the evidence, or why it is no win."""
        bench = self._bench(key, summary)
        checker = bench.checker
        races, weights, error, perturbed_count = [], [], 0.0, 0
        for sample in self.targets[key].samples:
            recorded = replace(bench.recorded, name=sample.name, recording=sample.recording)
            if refusal(built.guard, sample.recording):
                continue
            # A launch that writes nothing is no evidence for a variant, but can be evidence against it.
            if (obstacle := checker.obstacle(recorded)) not in ("", WRITES_NOTHING):
                return f"{UNJUDGED}: on one recording, {obstacle}"
            is_main = sample.name == bench.recorded.name
            perturbed = checker.perturbed(recorded, first_only=not is_main) + bench.extremes * is_main
            if (outcome := checker.check(built.candidate, (recorded, *perturbed))).status != "ok":
                return outcome.detail
            error, perturbed_count = max(error, outcome.error), perturbed_count + len(perturbed)
            if is_main or not obstacle:
                races.append(self._executor.race(recorded, built.candidate))
                weights.append(sample.weight)
        if not races or not all(race.baseline for race in races):
            return f"{UNJUDGED}: it could not be timed"
        result = estimate(races, weights)
        if not result.is_win:
            return f"its gain did not hold in fresh runs ({result.speedup:.3f}x)"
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

    def _measure(self, bench: _Bench, built: Built, rtol: float, is_thorough: bool) -> Outcome:
        time_below = math.inf if is_thorough else _CONTENDER * bench.best_us + 10
        outcome = self._executor.evaluate(bench.recorded, built.candidate, rtol, time_below)
        if outcome.status != "ok" or not (is_thorough or outcome.microseconds < min(time_below, bench.baseline_us)):
            return outcome
        checked = bench.checker.check(built.candidate, bench.perturbed + bench.extremes * is_thorough, rtol)
        checked = replace(checked, microseconds=outcome.microseconds, error=max(checked.error, outcome.error))
        if checked.status == "ok" and checked.error <= bench.tolerance.limit:
            bench.best_us = min(bench.best_us, outcome.microseconds)
        return checked
