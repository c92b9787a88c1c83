"""Checks a rewrite against the original on every recording, on perturbed inputs and on other launches, and times it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passsearch.errors import PassSearchError
from passsearch.evolve.cases import other_launches
from passsearch.formats.evolution import Fate, Measurement
from passsearch.formats.recording import Recording
from passsearch.ir.summary import KernelSummary
from passsearch.replay.executor import EXTREMES, PERTURBATIONS, Candidate, Case, Executor
from passsearch.search.judge import ExecutorFactory
from passsearch.search.statistics import estimate
from passsearch.search.targets import Target
from passsearch.workspace import Workspace

_FATES: dict[str, Fate] = {"hang": "hang", "wrong": "wrong"}


@dataclass(frozen=True)
class Failure:
    fate: Fate
    detail: str


class Examiner:
    def __init__(
        self,
        workspace: Workspace,
        targets: Sequence[Target],
        summary: KernelSummary,
        rtol: float,
        factory: ExecutorFactory,
    ) -> None:
        self._rtol = rtol
        samples = [sample for target in targets for sample in target.samples]
        self.executor: Executor = factory(workspace, [sample.recording for sample in samples])
        self._recorded = [Case(s.name, s.recording, summary, follows_itself=targets[0].follows_itself) for s in samples]
        self._weights = [sample.weight for sample in samples]
        self._timed: list[tuple[Case, float]] = []
        self._perturbed: list[Case] = []
        self._others: dict[str, Case] = {}

    def open(self) -> None:
        """Runs the original on every case, and keeps those that can tell right from wrong."""
        for case, weight in zip(self._recorded, self._weights, strict=True):
            if self._is_usable(case):
                self._timed.append((case, weight))
            elif (status := self.executor.baseline(case).status) != "writes-nothing":
                raise PassSearchError(
                    f"the original's replay of {case.name} is {status}, so no rewrite can be checked on every "
                    "recording. Record again, or pass --rtol if its results vary."
                )
            perturbed = (
                Case(case.name, case.recording, case.summary, inputs) for inputs in (*PERTURBATIONS, *EXTREMES)
            )
            self._perturbed += filter(self._is_usable, perturbed)
        if not (self._timed and self._perturbed):
            raise PassSearchError(
                "the kernel has no floating-point inputs that can be perturbed, so a rewrite that only knows the "
                "recorded answer would pass. Choose another kernel."
            )
        first = self._perturbed[0]
        for words, launch in other_launches(first.recording.launch, first.summary):
            case = replace(first, name=f"{first.name}.{words}", recording=first.recording.replace(launch=launch))
            if self._is_usable(case):
                self._others[words] = case

    @property
    def launches(self) -> tuple[Recording, list[Recording]]:
        """The most telling recording, and the same memory with the other launches that the original copes with."""
        recording = self._perturbed[0].recording
        return recording, [recording.replace(launch=case.recording.launch) for case in self._others.values()]

    def examine(self, candidate: Candidate) -> Measurement | Failure:
        error = 0.0
        checks = [*(("", case) for case in (*self._recorded, *self._perturbed)), *self._others.items()]
        for words, case in checks:
            outcome = self.executor.evaluate(case, candidate, self._rtol, 0.0)
            if outcome.status != "ok":
                return Failure(_FATES.get(outcome.status, "fault"), outcome.detail + (words and f", with {words}"))
            error = max(error, outcome.error)
        races = [self.executor.race(case, candidate) for case, _ in self._timed]
        if not all(race.baseline for race in races):
            return Failure("fault", "it could not be timed")
        result = estimate(races, [weight for _, weight in self._timed])
        return Measurement(
            gpu=self.executor.device()[0],
            baseline_us=round(result.baseline_us, 2),
            microseconds=round(result.variant_us, 2),
            speedup=_figure(result.speedup),
            interval=(_figure(result.interval[0]), _figure(result.interval[1])),
            worst=_figure(result.worst),
            recordings=len(self._recorded),
            perturbed_inputs=len(self._perturbed),
            other_launches=len(self._others),
            error=error,
        )

    def _is_usable(self, case: Case) -> bool:
        baseline = self.executor.baseline(case)
        return baseline.status == "ok" or (baseline.status == "unstable" and baseline.noise <= self._rtol)


def _figure(ratio: float) -> float:
    return float(f"{ratio:.4g}")
