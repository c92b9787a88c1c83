"""What one target's search has taken of the GPU."""

import time

from passsearch.formats.results.trials import Trial
from passsearch.search.loop import RUNS_PER_TRIAL
from passsearch.search.strategies.seen_keys import SeenKeys


class GpuAccount:
    def __init__(self) -> None:
        self.microseconds = 0.0
        self._timed, self._paid_until = SeenKeys(), time.monotonic()

    @property
    def debt(self) -> float:
        """The seconds that the search must wait, to keep to its share."""
        return self._paid_until - time.monotonic()

    def charge(self, trial: Trial, share: float) -> None:
        # The measurer remembers the time of code that it has run, and does not run it again.
        if not (trial.microseconds and self._timed.add(trial.cubin)):
            return
        self.microseconds += trial.microseconds
        if share < 1:
            cost = RUNS_PER_TRIAL * trial.microseconds / 1e6 / share
            self._paid_until = max(self._paid_until, time.monotonic()) + cost
