"""Compile time grows faster than code does. So a search's code grows by steps that pay, and seldom by leaps."""

from collections.abc import Sequence

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.transforms.registry import growth

# So much code compiles in about the time that a trial's other work takes.
_FREE_GROWTH = 8
# A small kernel without loops stays quick to compile in many more copies.
_FREE_WITHOUT_LOOPS = 128
# A leader that is so much larger than it has earned is still varied.
_LEEWAY = 2


class Thrift:
    def __init__(self, summary: KernelSummary) -> None:
        self._free = _FREE_GROWTH if summary.has_loops or summary.is_large else _FREE_WITHOUT_LOOPS
        # The last clear gain, and the smallest recipe that has reached it.
        self._gain = 0.0
        self._smallest: Recipe | None = None

    def tell(self, trial: Trial) -> None:
        if trial.score > MIN_SPEEDUP * self._gain:
            self._gain, self._smallest = trial.score, trial.recipe
        elif self._smallest and trial.score >= self._gain:
            self._smallest = min(self._smallest, trial.recipe, key=growth)

    def odds(self, recipe: Recipe) -> float:
        """Of trying it. From 1 up, it is always tried."""
        return (self._allowed / growth(recipe)) ** 2

    def parents(self, leaders: Sequence[Trial]) -> list[Recipe]:
        """Gains too small to matter would otherwise fill the leaders with ever larger code."""
        most = _LEEWAY * self._allowed
        modest = [trial.recipe for trial in leaders if growth(trial.recipe) <= most]
        return modest or ([self._smallest] if self._smallest else [])

    @property
    def _allowed(self) -> float:
        return max(self._free, growth(self._smallest) if self._smallest else 1)
