"""A tenth of the recipes can take half of the compilers' time. So a search's cost grows by steps that pay."""

from collections.abc import Sequence

from passsearch.analysis.summary import KernelSummary
from passsearch.evaluate.statistics import MIN_SPEEDUP
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.search.strategies.costs import CompileCosts

# So many times the plain recipe's cost need not be earned.
_FREE = 2
# A leader that costs so much more than it has earned is still varied.
_LEEWAY = 1.5
# A stage of a compile may take so many times the allowed cost. Below the least, a busy host could be the cause.
_PATIENCE, _LEAST_PATIENCE_SECONDS = 2, 1.0


class Thrift:
    def __init__(self, summary: KernelSummary, plain: Recipe) -> None:
        self._costs, self._plain = CompileCosts(summary), plain
        # The last clear gain, and the cheapest recipe that has reached it.
        self._gain = 0.0
        self._cheapest: Recipe | None = None

    def tell(self, trial: Trial) -> None:
        self._costs.tell(trial)
        if trial.score > MIN_SPEEDUP * self._gain:
            self._gain, self._cheapest = trial.score, trial.recipe
        elif self._cheapest and trial.score >= self._gain:
            self._cheapest = min(self._cheapest, trial.recipe, key=self._costs.of)

    def odds(self, recipe: Recipe) -> float:
        """Of trying it. From 1 up, it is always tried."""
        return (self._allowed / self._costs.of(recipe)) ** 2

    def patience(self, recipe: Recipe) -> float:
        """A costly recipe that the odds let through gets the time that it was predicted to take."""
        return max(_PATIENCE * self._allowed, self._costs.of(recipe), _LEAST_PATIENCE_SECONDS)

    def parents(self, leaders: Sequence[Trial]) -> list[Recipe]:
        """Gains too small to matter would otherwise fill the leaders with ever larger code."""
        most = _LEEWAY * self._allowed
        modest = [trial.recipe for trial in leaders if self._costs.of(trial.recipe) <= most]
        return modest or ([self._cheapest] if self._cheapest else [])

    @property
    def _allowed(self) -> float:
        return max(_FREE * self._costs.of(self._plain), self._costs.of(self._cheapest or self._plain))
