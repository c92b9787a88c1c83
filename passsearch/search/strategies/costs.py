"""Learns what one kernel's recipes take to compile, by a Bayesian regression of the times' logarithms."""

import math

import numpy as np

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.memo import Memo
from passsearch.transforms.registry import growth, steps_of

# So many copies of a kernel's code double the time. A small kernel without loops has little to copy.
_DOUBLING_GROWTH, _DOUBLING_WITHOUT_LOOPS = 8, 128
# Variances: of the kernel's own time, of a part's effect, and of chance, such as load or a stage that was found done.
_UNKNOWN, _NEW_PART, _CHANCE = 1e4, 0.1, 0.25
# The leaders are asked about in every draw.
_KEPT_RECIPES = 64

_Part = tuple[str, str]
_KERNEL: _Part = "", ""


class CompileCosts:
    """A guess from the steps' growth, times a factor for each part of the recipe. Trials scale it to seconds."""

    def __init__(self, summary: KernelSummary) -> None:
        self._doubling = _DOUBLING_GROWTH if summary.has_loops or summary.is_large else _DOUBLING_WITHOUT_LOOPS
        self._places = {_KERNEL: 0}
        self._effects, self._covariance = np.zeros(1), np.array([[_UNKNOWN]])
        self._described: Memo[tuple[float, list[_Part]]] = Memo(_KEPT_RECIPES)

    def of(self, recipe: Recipe) -> float:
        copies, parts = self._describe(recipe)
        known = [self._places[part] for part in parts if part in self._places]
        return (1 + copies / self._doubling) * math.exp(self._effects[known].sum())

    def tell(self, trial: Trial) -> None:
        if not trial.compile_seconds:
            return
        surprise = math.log(trial.compile_seconds / self.of(trial.recipe))
        _, parts = self._describe(trial.recipe)
        places = list(map(self._place, parts))
        shared = self._covariance[places].sum(axis=0)
        gain = shared / (shared[places].sum() + _CHANCE)
        self._effects += gain * surprise
        self._covariance -= np.outer(gain, shared)

    def _describe(self, recipe: Recipe) -> tuple[float, list[_Part]]:
        return self._described.get(recipe.key, lambda: (growth(recipe), _parts(recipe)))

    def _place(self, part: _Part) -> int:
        if part not in self._places:
            self._places[part] = len(self._places)
            self._effects, self._covariance = np.pad(self._effects, (0, 1)), np.pad(self._covariance, (0, 1))
            self._covariance[-1, -1] = _NEW_PART
        return self._places[part]


def _parts(recipe: Recipe) -> list[_Part]:
    """With each kind of step, and each item of their descriptions, such as one pass of a pipeline."""
    items = ((step.NAME, item) for step in steps_of(recipe) for item in ("", *step.brief([step]).split(",")))
    return [_KERNEL, ("", recipe.route), *dict.fromkeys(items)]
