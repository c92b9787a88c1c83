"""Decides from a recording what the generated guard would decide at that launch."""

from passsearch.formats.geometry import launched_grid
from passsearch.formats.guard import ALIGNMENT, SMALL_LIMIT, Guard
from passsearch.formats.recording import Recording

_SINGLY_MAPPED = ("device", "pool", "managed")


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
    pointers = []
    for pointer in guard.disjoint:
        if address := launch.integer(pointer.slot):
            buffer = recording.buffer_at(address)
            if buffer is None or buffer.kind not in _SINGLY_MAPPED:
                return "a pointer is not into memory from cudaMalloc, cudaMallocAsync or cudaMallocManaged"
            pointers.append((pointer, address, buffer))
    for pointer, address, buffer in pointers:
        for other, other_address, other_buffer in pointers:
            if other is pointer or not (pointer.written or other.written):
                continue
            if pointer.extent and other.extent:
                (first, end), (other_first, other_end) = pointer.extent, other.extent
                if address + end <= other_address + other_first or other_address + other_end <= address + first:
                    continue
            if other_buffer is buffer:
                return "two pointers share an allocation"
            if address == other_buffer.end and not (proved and pointer.forward):
                return "a pointer may be the end of another argument's allocation"
    return ""
