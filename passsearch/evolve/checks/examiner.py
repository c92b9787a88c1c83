"""Checks a rewrite against the original on every recording, on perturbed inputs and on other launches, and times it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import PassSearchError
from passsearch.evaluate.checker import Checker
from passsearch.evaluate.measurer import ExecutorFactory
from passsearch.evaluate.statistics import estimate
from passsearch.evaluate.targets import Target
from passsearch.evolve.checks.cases import other_launches
from passsearch.formats.recording import Recording
from passsearch.formats.results.evolution import Fate, Measurement
from passsearch.replay.executor import Candidate, Case, Executor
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
        samples = [sample for target in targets for sample in target.samples]
        self.executor: Executor = factory(workspace, [sample.recording for sample in samples])
        self._checker = Checker(self.executor, rtol)
        self._recorded = [Case(s.name, s.recording, summary, follows_itself=targets[0].follows_itself) for s in samples]
        self._weights = [sample.weight for sample in samples]
        self._timed: list[tuple[Case, float]] = []
        self._perturbed: list[Case] = []
        self._others: dict[str, Case] = {}

    def open(self) -> None:
        """Runs the original on every case, and keeps those that can tell right from wrong."""
        for case, weight in zip(self._recorded, self._weights, strict=True):
            if not self._checker.obstacle(case):
                self._timed.append((case, weight))
            elif (status := self._checker.baseline(case).status) != "writes-nothing":
                raise PassSearchError(
                    f"the original's replay of {case.name} is {status}, so no rewrite can be checked on every "
                    "recording. Record again, or pass --rtol if its results vary."
                )
            self._perturbed += self._checker.perturbed(case) + self._checker.extremes(case)
        if not self._perturbed:
            raise PassSearchError(
                "the kernel has no floating-point inputs that can be perturbed, so a rewrite that only knows the "
                "recorded answer would pass. Choose another kernel."
            )
        first = self._perturbed[0]
        self._timed = self._timed or list(zip(self._recorded, self._weights, strict=True))
        for words, launch in other_launches(first.recording.launch, first.summary):
            case = replace(first, name=f"{first.name}.{words}", recording=first.recording.replace(launch=launch))
            if not self._checker.obstacle(case):
                self._others[words] = case

    @property
    def launches(self) -> tuple[Recording, list[Recording]]:
        """The most telling recording, and the same memory with the other launches that the original copes with."""
        recording = self._perturbed[0].recording
        return recording, [recording.replace(launch=case.recording.launch) for case in self._others.values()]

    def examine(self, candidate: Candidate) -> Measurement | Failure:
        error = 0.0
        checks = {"": [*self._recorded, *self._perturbed], **{words: [case] for words, case in self._others.items()}}
        for words, cases in checks.items():
            outcome = self._checker.check(candidate, cases)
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


def _figure(ratio: float) -> float:
    return float(f"{ratio:.4g}")
