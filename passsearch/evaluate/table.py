"""Evaluates recipes from stored trials, to compare strategies with no GPU."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from passsearch.evaluate.evaluator import Evaluator
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial


class TableEvaluator(Evaluator):
    """A recipe that the table lacks gets the trial of the nearest by `place`, so its time is simulated.

    Rows with one cubin share their median time, so that no search wins by a lucky timing.
    """

    def __init__(self, rows: Sequence[Trial], place: Callable[[Recipe], Sequence[float]]) -> None:
        scores = defaultdict(list)
        for row in rows:
            scores[row.cubin].append(row.score)
        self._rows = [row.replace(speedup=statistics.median(scores[row.cubin])) for row in rows]
        self._by_key = {row.recipe.key: row for row in self._rows}
        self._place, self._places = place, np.array([place(row.recipe) for row in rows], float)
        self.best = max(row.score for row in self._rows)

    def submit(self, recipe: Recipe, is_thorough: bool = False, rtol: float | None = None) -> Future[Trial]:
        row = (
            self._by_key.get(recipe.key) or self._rows[np.abs(self._places - self._place(recipe)).sum(axis=1).argmin()]
        )
        future: Future[Trial] = Future()
        future.set_result(row.model_copy(update={"recipe": recipe}))
        return future

    def confirm(self, recipe: Recipe) -> str:
        return "a stored table has no code to confirm"
