"""Ranks a long kernel's candidates on a part of their grids. A slice can drop a candidate, and never passes one."""

import math
from typing import NamedTuple

from passsearch.evaluate.builder import Built
from passsearch.formats.document import Dim3
from passsearch.formats.recording import Recording
from passsearch.guard.admission import launched, maps_of
from passsearch.nvidia.limits import limits_of, multiprocessor_count, resident_blocks
from passsearch.replay.executor import Case, Executor

# A shorter launch costs little more than loading its code twice.
LEAST_MICROSECONDS = 20_000
_PARTS = 8
# With fewer, a slice's time is a block's latency, and says little about the whole.
_LEAST_WAVES = 4


class Slice(NamedTuple):
    grid: Dim3
    axis: int
    # The whole grid over this one.
    scale: float


def slice_of(built: Built, recording: Recording) -> Slice | None:
    """The first blocks of the candidate's own launch, if they do just what they would in the whole of it."""
    launch = launched(maps_of(built.guard), recording.launch)
    if not (launch and built.resources and built.has_independent_blocks) or launch.cluster or launch.cooperative:
        return None
    arch, threads, shared = recording.kernel.arch, math.prod(launch.block), built.resources.shared + launch.shared_bytes
    wave = multiprocessor_count(arch) * resident_blocks(limits_of(arch), threads, built.resources.registers, shared)
    # The last axis, since the GPU starts blocks in that order.
    axis = max((axis for axis, extent in enumerate(launch.grid) if extent >= _PARTS), default=0)
    x, y, z = (extent // _PARTS if n == axis else extent for n, extent in enumerate(launch.grid))
    if not wave or x * y * z < _LEAST_WAVES * wave:
        return None
    return Slice((x, y, z), axis, math.prod(launch.grid) / (x * y * z))


class Slicer:
    """Blocks need not have equal work, so it learns from whole launches how far a slice overstates them."""

    def __init__(self, executor: Executor, case: Case) -> None:
        self._executor, self._case, self._recording = executor, case, case.recording
        self._times: dict[str, float] = {}
        # By axis: the least that a whole launch has taken of its slice's scaled time.
        self._ratios: dict[int, float] = {}

    def least_time(self, built: Built) -> float:
        """Of the whole launch, or 0 where that is not known."""
        part = slice_of(built, self._recording)
        return self._ratios[part.axis] * self._scaled(built, part) if part and part.axis in self._ratios else 0.0

    def learn(self, built: Built, microseconds: float) -> None:
        if (part := slice_of(built, self._recording)) and (scaled := self._scaled(built, part)):
            self._ratios[part.axis] = min(self._ratios.get(part.axis, 1.0), microseconds / scaled)

    def _scaled(self, built: Built, part: Slice) -> float:
        if built.code not in self._times:
            self._times[built.code] = self._executor.time_slice(self._case, built.candidate, part.grid)
        return part.scale * self._times[built.code]
