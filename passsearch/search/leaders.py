"""The fastest distinct trials so far, in constant memory."""

from collections.abc import Iterable

from passsearch.formats.results.trials import Trial
from passsearch.transforms.choices import Generality
from passsearch.transforms.registry import generality, steps_of

_KEPT = 12


def _complexity(trial: Trial) -> int:
    return sum(step.complexity for step in steps_of(trial.recipe))


class Leaders:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._best: list[list[Trial]] = [[] for _ in Generality]
        self.count = 0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self.count += 1
        for level in range(generality(trial.recipe) + 1) if trial.score else ():
            self._best[level] = _with(self._best[level], trial)

    def best(self, least_generality: int = 0) -> list[Trial]:
        return self._best[least_generality]

    @property
    def speedup(self) -> float:
        return max([1.0, *(trial.score for trial in self.best()[:1])])


def _with(leaders: list[Trial], trial: Trial) -> list[Trial]:
    """Of recipes that give the same machine code, the simplest stays."""
    if same := next((leader for leader in leaders if leader.cubin == trial.cubin), None):
        if _complexity(same) <= _complexity(trial):
            return leaders
        leaders = [leader for leader in leaders if leader is not same]
    return sorted((*leaders, trial), key=lambda leader: -leader.score)[:_KEPT]
