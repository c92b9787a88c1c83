"""The fastest distinct trials so far, in constant memory."""

from collections.abc import Iterable

from passsearch.formats.recipe import Recipe
from passsearch.formats.trials import Trial

_KEPT = 12


def is_general(recipe: Recipe) -> bool:
    """Whether the recipe's guard admits launches of any size."""
    return not (recipe.scalars or recipe.reshape)


def complexity(recipe: Recipe) -> int:
    facts = (recipe.no_alias, recipe.aligned, recipe.reshape, recipe.min_blocks, recipe.max_registers)
    return sum(map(bool, facts)) + len(recipe.scalars) + len(recipe.options) + len(recipe.passes.split(","))


class Leaders:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._best: list[Trial] = []
        self._general: list[Trial] = []
        self.count = 0
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        self.count += 1
        if trial.score:
            self._best = _with(self._best, trial)
            self._general = _with(self._general, trial) if is_general(trial.recipe) else self._general

    def best(self) -> list[Trial]:
        return self._best

    def best_general(self) -> list[Trial]:
        return self._general

    @property
    def speedup(self) -> float:
        return max([1.0, *(trial.score for trial in self._best[:1])])


def _with(leaders: list[Trial], trial: Trial) -> list[Trial]:
    """Of recipes that give the same machine code, the simplest stays."""
    by_code = {t.cubin: t for t in sorted((trial, *leaders), key=lambda t: -complexity(t.recipe))}
    return sorted(by_code.values(), key=lambda t: -t.score)[:_KEPT]
