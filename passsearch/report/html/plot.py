"""The geometry of a progress plot, in the units of its SVG."""

import math
from dataclasses import dataclass
from functools import cached_property

from passsearch.report.progress import Progress

_TICKS = 6
_HEADROOM = 1.02


@dataclass(frozen=True)
class Plot:
    progress: Progress

    width, height = 400, 220
    left, right, top, bottom = 40, 380, 10, 182

    def x(self, trial: float) -> float:
        return round(self.left + (self.right - self.left) * trial / self.progress.trials, 1)

    def y(self, speedup: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * speedup / self.speedup_ticks[-1], 1)

    @property
    def trial_ticks(self) -> range:
        return range(0, self.progress.trials + 1, max(1, int(_step(self.progress.trials))))

    @cached_property
    def speedup_ticks(self) -> list[float]:
        highest = max(self.progress.records[-1][1], 1.0) * _HEADROOM
        step = _step(highest)
        return [index * step for index in range(math.ceil(highest / step) + 1)]

    @property
    def dots(self) -> str:
        """One path, whose round caps are the dots: far smaller than a circle each."""
        return "".join(f"M{self.x(trial):g} {self.y(speedup):g}h0" for trial, speedup in self.progress.points)

    @property
    def staircase(self) -> str:
        (first, start), *rest = self.progress.records
        steps = "".join(f"H{self.x(trial):g}V{self.y(speedup):g}" for trial, speedup in rest)
        return f"M{self.x(first):g} {self.y(start):g}{steps}H{self.right}"


def _step(span: float) -> float:
    """The smallest round step that crosses the span in a few ticks."""
    unit = 10.0 ** math.floor(math.log10(span / _TICKS))
    return next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * _TICKS >= span)
