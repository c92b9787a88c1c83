"""A third of the recipes can give machine code that the search already has. This learns which, before they compile."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from passsearch.formats.recipe import Recipe
from passsearch.formats.results.trials import Trial
from passsearch.transforms.registry import steps_of

# Mutations stay near the leaders, so older recipes seldom matter.
_KEPT_RECIPES = 256
# Before its first trial, a part counts as having changed the code so many times in so many.
_PRIOR_CHANGES, _PRIOR_TRIALS = 0.2, 0.4
# A recipe with this chance of new code is always tried. Any other has these odds at least, so that learning goes on.
_LIKELY, _LEAST_ODDS = 0.7, 0.05


class Novelty:
    """Each part that only one of two recipes has may change the code, with a chance of its own."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._changes, self._trials = np.zeros(0), np.zeros(0)
        self._codes: deque[str] = deque(maxlen=_KEPT_RECIPES)
        # A row of parts for each of those.
        self._known = np.zeros((0, 0), bool)

    def odds(self, recipe: Recipe) -> float:
        """Of trying it, by the chance that its code differs from the likest recipe's. From 1 up, it always is."""
        row = self._row(recipe)
        chance = 1 - float(self._sameness(row != self._known).max(initial=0))
        return max(_LEAST_ODDS, (chance / _LIKELY) ** 3)

    def tell(self, trial: Trial) -> None:
        if not trial.cubin:
            return
        row = self._row(trial.recipe)
        if self._codes:
            self._learn(row != self._known, np.array([code == trial.cubin for code in self._codes]))
        self._codes.append(trial.cubin)
        self._known = np.vstack([self._known, row])[-_KEPT_RECIPES:]

    def _learn(self, differences: np.ndarray, is_same: np.ndarray) -> None:
        sameness = self._sameness(differences)
        likest = np.argmax(sameness + is_same)
        parts = differences[likest]
        if not is_same[likest] and parts.any():
            # They share the credit by how likely each was to be a cause.
            self._changes[parts] += self._changes[parts] / self._trials[parts] / (1 - sameness[likest])
        self._trials[parts] += 1

    def _sameness(self, differences: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(np.einsum("rp,p->r", differences, np.log1p(-self._changes / self._trials))))

    def _row(self, recipe: Recipe) -> np.ndarray:
        places = [self._places.setdefault(part, len(self._places)) for part in _parts(recipe)]
        if added := len(self._places) - len(self._trials):
            self._changes = np.pad(self._changes, (0, added), constant_values=_PRIOR_CHANGES)
            self._trials = np.pad(self._trials, (0, added), constant_values=_PRIOR_TRIALS)
            self._known = np.pad(self._known, ((0, 0), (0, added)))
        row = np.zeros(len(self._places), bool)
        row[places] = True
        return row


def _parts(recipe: Recipe) -> Iterator[str]:
    """Each option of a step, and each pass of a pipeline. But the options of steps that repeat belong together."""
    yield recipe.route
    for step in steps_of(recipe):
        text = str(step.stored)
        yield from [text] if step.REPEATS else (f"{step.NAME} {item}" for item in text.split(","))
