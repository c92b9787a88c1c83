"""Checks and times candidates on the one executor that owns a GPU."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from passsearch.formats.manifest import Evidence
from passsearch.formats.recording import Recording
from passsearch.formats.trials import Trial
from passsearch.ir.summary import KernelSummary
from passsearch.replay.admission import refusal
from passsearch.replay.executor import EXTREMES, PERTURBATIONS, Baseline, Case, Executor, Inputs, Outcome
from passsearch.search.builder import Built
from passsearch.search.statistics import estimate
from passsearch.search.targets import Sample, Target
from passsearch.workspace import Workspace

ExecutorFactory = Callable[[Workspace, Sequence[Recording]], Executor]

# A candidate whose first run is this much slower than the best is not timed again.
_CONTENDER = 1.15
_REMEMBERED_CUBINS = 4096
ALWAYS_ORIGINAL = "it is launched cooperatively or with attributes, which always runs the original"
WRITES_NOTHING = "its launches change no memory, even on perturbed inputs, so they cannot show that a variant is right"
_UNUSABLE = {
    "writes-nothing": WRITES_NOTHING,
    "unfaithful": "its replay differs from what the application saw, so some state was not recorded",
    "fault": "its own code faults in replay",
    "hang": "its own code does not end in replay",
}


@dataclass(frozen=True)
class Opening:
    """Either why a target cannot be searched, or the recording that trials run on."""

    obstacle: str = ""
    sample: str = ""
    microseconds: float = 0.0


@dataclass
class _Bench:
    target: Target
    summary: KernelSummary
    recorded: Case
    perturbed: list[Case]
    extremes: list[Case]
    baseline_us: float
    best_us: float
    outcomes: OrderedDict[tuple[str, float], Outcome] = field(default_factory=OrderedDict)


class Judge:
    def __init__(self, workspace: Workspace, targets: Sequence[Target], rtol: float, factory: ExecutorFactory) -> None:
        self._targets = {target.key: target for target in targets}
        self._rtol = rtol
        self._executor = factory(workspace, [sample.recording for target in targets for sample in target.samples])
        self._benches: dict[str, _Bench] = {}
        self._baselines: dict[tuple[str, Inputs], Baseline] = {}

    def device(self) -> tuple[str, int]:
        return self._executor.device()

    def open(self, key: str, summary: KernelSummary) -> Opening:
        target, obstacles = self._targets[key], []
        for sample in target.samples:
            launch = sample.recording.launch
            if launch.cooperative or launch.extended:
                obstacles.append(ALWAYS_ORIGINAL)
                continue
            recorded = Case(sample.name, sample.recording, summary, follows_itself=target.follows_itself)
            obstacle = self._obstacle(recorded)
            perturbed = self._perturbed(sample, summary, first_only=True) if obstacle in ("", WRITES_NOTHING) else []
            if obstacle and not perturbed:
                obstacles.append(obstacle)
                continue
            scrambled = self._baseline(Case(sample.name, sample.recording, summary, "scrambled"))
            if not perturbed and scrambled.status == "unstable":
                return Opening(self._ask_for_tolerance(scrambled))
            cases = (Case(sample.name, sample.recording, summary, inputs) for inputs in EXTREMES)
            extremes = [case for case in cases if not self._obstacle(case)]
            time = self._baseline(recorded).microseconds
            self._benches[key] = _Bench(target, summary, recorded, perturbed, extremes, time, time)
            return Opening(sample=sample.name, microseconds=time)
        return Opening(obstacles[0])

    def trial(self, key: str, built: Built | Trial, is_thorough: bool = False, rtol: float | None = None) -> Trial:
        """A thorough trial is timed with care and checked on perturbed inputs even if it is slow."""
        if isinstance(built, Trial):
            return built
        bench, rtol = self._benches[key], self._rtol if rtol is None else rtol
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

    def confirm(self, key: str, built: Built | Trial) -> Evidence | str:
        """Fresh runs on every recording that the guard admits. Returns the evidence, or why it is no win."""
        if isinstance(built, Trial):
            return built.detail
        bench = self._benches[key]
        races, weights, error, perturbed_count = [], [], 0.0, 0
        for sample in bench.target.samples:
            recorded = replace(bench.recorded, name=sample.name, recording=sample.recording)
            if refusal(built.guard, sample.recording):
                continue
            # A launch that writes nothing is no evidence for a variant, but can be evidence against it.
            is_idle = self._baseline(recorded).status == "writes-nothing"
            if not is_idle and (obstacle := self._obstacle(recorded)):
                return f"on one recording, {obstacle}"
            perturbed = self._perturbed(sample, bench.summary, first_only=sample.name != bench.recorded.name)
            perturbed += bench.extremes if sample.name == bench.recorded.name else []
            for case in (recorded, *perturbed):
                outcome = self._executor.evaluate(case, built.candidate, self._rtol, 0.0)
                if outcome.status != "ok":
                    return outcome.detail
                error = max(error, outcome.error)
            perturbed_count += len(perturbed)
            if not is_idle or sample.name == bench.recorded.name:
                races.append(self._executor.race(recorded, built.candidate))
                weights.append(sample.weight)
        if not races or not all(race.baseline for race in races):
            return "it could not be timed"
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
            rtol=self._rtol if error or built.recipe.is_inexact else None,
        )

    def close(self) -> None:
        self._executor.close()

    def _measure(self, bench: _Bench, built: Built, rtol: float, is_thorough: bool) -> Outcome:
        time_below = math.inf if is_thorough else _CONTENDER * bench.best_us + 10
        outcome = self._executor.evaluate(bench.recorded, built.candidate, rtol, time_below)
        if outcome.status != "ok" or not (is_thorough or outcome.microseconds < min(time_below, bench.baseline_us)):
            return outcome
        error = outcome.error
        for case in (*bench.perturbed, *(bench.extremes if is_thorough else ())):
            other = self._executor.evaluate(case, built.candidate, rtol, 0.0)
            if other.status != "ok":
                return Outcome(other.status, outcome.microseconds, other.error, other.detail)
            error = max(error, other.error)
        if error <= self._rtol:
            bench.best_us = min(bench.best_us, outcome.microseconds)
        return Outcome("ok", outcome.microseconds, error)

    def _baseline(self, case: Case) -> Baseline:
        if case.key not in self._baselines:
            self._baselines[case.key] = self._executor.baseline(case)
        return self._baselines[case.key]

    def _obstacle(self, case: Case) -> str:
        baseline = self._baseline(case)
        if baseline.status == "unstable":
            return self._ask_for_tolerance(baseline) if baseline.noise > self._rtol else ""
        detail = f" ({baseline.detail})" if baseline.detail else ""
        return "" if baseline.status == "ok" else _UNUSABLE.get(baseline.status, baseline.status) + detail

    def _ask_for_tolerance(self, baseline: Baseline) -> str:
        if baseline.noise > 1:
            return "its own results differ between two replays, by more than a tolerance can cover"
        enough = round_up(4 * baseline.noise)
        return f"its own results differ between two replays; pass a tolerance such as --rtol {enough:g}"

    def _perturbed(self, sample: Sample, summary: KernelSummary, first_only: bool) -> list[Case]:
        """The perturbed inputs that the user's own kernel copes with."""
        usable = []
        for inputs in PERTURBATIONS:
            case = Case(sample.name, sample.recording, summary, inputs)
            if not self._obstacle(case):
                usable.append(case)
            baseline = self._baseline(case)
            # Noise in floats shows atomic sums, which zeros hide. A changed integer shows only that scrambling
            # led into an error path, such as threads racing to report a negative volume.
            has_noise = baseline.status == "unstable" and baseline.noise <= 1
            if (usable and first_only) or has_noise or baseline.status == "no-floats":
                break
        return usable


def round_up(error: float) -> float:
    """The next power of ten, as a tolerance to suggest."""
    return float(10.0 ** math.ceil(math.log10(max(error, 1e-15))))
