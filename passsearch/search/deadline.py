"""The budget as wall time."""

import time
from collections.abc import Callable

# Starting and confirming can take all of a shorter budget, which may therefore run over.
_SHORT_SECONDS, _STRETCH_SECONDS = 60.0, 120.0
# For what comes before the clock starts and after the last confirmation: imports, Ray's shutdown and the results.
_MARGIN_SECONDS = 3.0


class Deadline:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds, self._clock, self._started = seconds, clock, clock()
        self.is_short = seconds < _SHORT_SECONDS

    @property
    def left(self) -> float:
        return self.seconds - _MARGIN_SECONDS - (self._clock() - self._started)

    @property
    def left_at_most(self) -> float:
        """For each kernel's first recipes, and for confirming."""
        return self.left + _STRETCH_SECONDS * self.is_short
