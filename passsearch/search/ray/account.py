"""What one target's search has had so far: whether that makes a turn, and more than its share of the GPU."""

import time
from collections.abc import Iterable

from passsearch.formats.results.trials import Trial
from passsearch.search.loop import RUNS_PER_TRIAL
from passsearch.search.strategies.seen_keys import SeenKeys

# A turn has so many recipes that were not declined, and those that it awaits; or so much of its kernel's time.
_TURN_TRIALS, _TURN_MICROSECONDS = 24, 3e6
# But no turn has more trials than this.
_LONGEST_TURN = 400


class Account:
    def __init__(self, awaited: Iterable[str], tried: Iterable[str]) -> None:
        """Both hold recipes' keys. A count of trials would not do, since the best recipes are often the last to end."""
        self.awaited = set(awaited).difference(tried)
        self.trials, self._judged, self._microseconds = 0, 0, 0.0
        self._timed, self._paid_until = SeenKeys(), time.monotonic()

    @property
    def has_had_turn(self) -> bool:
        is_enough = self._judged >= _TURN_TRIALS and not self.awaited
        return is_enough or self.trials >= _LONGEST_TURN or self._microseconds >= _TURN_MICROSECONDS

    @property
    def debt(self) -> float:
        """The seconds that the search must wait, to keep to its share."""
        return self._paid_until - time.monotonic()

    def charge(self, trial: Trial, share: float) -> None:
        self.trials += 1
        self.awaited.discard(trial.recipe.key)
        # Recipes go on being declined while another kernel holds the GPU, and the good ones wait for it.
        self._judged += trial.status != "declined"
        # The measurer remembers the time of code that it has run, and does not run it again.
        if not (trial.microseconds and self._timed.add(trial.cubin)):
            return
        self._microseconds += trial.microseconds
        if share < 1 and self.has_had_turn:
            cost = RUNS_PER_TRIAL * trial.microseconds / 1e6 / share
            self._paid_until = max(self._paid_until, time.monotonic()) + cost
