"""The fastest distinct trials so far, in constant memory."""

from collections.abc import Iterable

from passsearch.formats.mlir_passes import split_mlir_pipeline
from passsearch.formats.recipe import Recipe
from passsearch.formats.trials import Trial

_KEPT = 12
GENERALITIES = range(3)


def generality(recipe: Recipe) -> int:
    """0 if the recipe's guard admits few sizes, 1 if many, and 2 if all."""
    if recipe.scalars or recipe.grid or recipe.reshape or recipe.coarsen:
        return 0
    return 1 if recipe.ranges else 2


def complexity(recipe: Recipe) -> int:
    facts = (
        recipe.no_alias,
        recipe.aligned,
        recipe.grid,
        recipe.reshape,
        recipe.coarsen,
        recipe.min_blocks,
        recipe.max_registers,
    )
    return (
        sum(map(bool, facts))
        + 2 * len(recipe.scalars)
        + len(recipe.ranges)
        + len(recipe.options)
        + len(recipe.layouts)
        + len(split_mlir_pipeline(recipe.mlir))
        + len(recipe.passes.split(","))
    )


class Leaders:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._best: list[list[Trial]] = [[] for _ in GENERALITIES]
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
    by_code = {t.cubin: t for t in sorted((trial, *leaders), key=lambda t: -complexity(t.recipe))}
    return sorted(by_code.values(), key=lambda t: -t.score)[:_KEPT]
