"""Decides from a recording what the generated guard would decide at that launch."""

import itertools
from typing import NamedTuple

from passsearch.formats.geometry import launched_grid
from passsearch.formats.guard import ALIGNMENT, SMALL_LIMIT, DisjointPointer, Guard
from passsearch.formats.recording import Recording

_SINGLY_MAPPED = ("device", "pool", "managed")
_Span = tuple[int, int]


class _Reach(NamedTuple):
    written: bool
    extent: _Span | None
    allocations: _Span


def refusal(guard: Guard, recording: Recording) -> str:
    """Why the original would run; empty if the variant would."""
    launch = recording.launch
    if launch.cooperative or launch.extended:
        return "cooperative launches and launches with attributes always run the original"
    if guard.block and guard.block != launch.block:
        return "the block differs"
    if guard.grid and guard.grid != launch.grid:
        return "the grid differs"
    if not launched_grid(launch.grid, launch.block, guard.reshape, guard.coarsen):
        return "the new shape does not divide the launch"
    if not all(known.holds(launch.integer(known.slot, known.size, signed=True)) for known in guard.ranges):
        return "an integer argument is out of range"
    if any(launch.integer(scalar.slot, scalar.size, signed=True) != scalar.value for scalar in guard.scalars):
        return "an integer argument differs"
    if any(launch.integer(pointer.slot) % ALIGNMENT for pointer in guard.aligned):
        return "a pointer is not aligned"
    return _overlap(guard, recording)


def _overlap(guard: Guard, recording: Recording) -> str:
    launch, premises = recording.launch, guard.premises
    proved = (
        premises is not None
        and launch.grid[0] <= premises.max_grid_x
        and all(0 <= launch.integer(small.slot, small.size, signed=True) <= SMALL_LIMIT for small in premises.small)
    )
    reaches = []
    for pointer in guard.disjoint:
        if address := launch.integer(pointer.slot):
            if not (reach := _reach(pointer, address, proved and pointer.forward, recording)):
                return "a pointer is not into memory from cudaMalloc, cudaMallocAsync or cudaMallocManaged"
            reaches.append(reach)
    for one, other in itertools.combinations(reaches, 2):
        are_apart = one.extent and other.extent and not _meet(one.extent, other.extent)
        if (one.written or other.written) and not are_apart and _meet(one.allocations, other.allocations):
            return "two pointers may reach one allocation"
    return ""


def _reach(pointer: DisjointPointer, address: int, is_forward: bool, recording: Recording) -> _Reach | None:
    first, end = pointer.extent or (0, 0)
    buffer = recording.buffer_at(address + max(first, 0))
    if buffer is None or buffer.kind not in _SINGLY_MAPPED:
        return None
    extent = (address + first, address + end) if pointer.extent else None
    is_inside = extent and buffer.address <= extent[0] and extent[1] <= buffer.end
    is_start = address == buffer.address and pointer.far < buffer.size
    low = min(address, buffer.address) if is_inside or is_forward else address - 1 if is_start else 0
    return _Reach(pointer.written, extent, (low, buffer.end if is_inside or is_start else 1 << 64))


def _meet(one: _Span, other: _Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
