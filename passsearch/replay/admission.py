"""Decides from a recording what the generated guard would decide at that launch."""

from passsearch.formats.document import Dim3
from passsearch.formats.guard import ALIGNMENT, GRID_LIMITS, SMALL_LIMIT, Guard
from passsearch.formats.recording import Launch, Recording

_SINGLY_MAPPED = ("device", "pool", "managed")


def refusal(guard: Guard, recording: Recording) -> str:
    """Why the original would run; empty if the variant would."""
    launch = recording.launch
    if launch.cooperative or launch.extended:
        return "cooperative launches and launches with attributes always run the original"
    if guard.block and guard.block != launch.block:
        return "the block differs"
    if guard.reshape and not regrouped(launch, guard.reshape):
        return "the new block does not divide the launch"
    if any(launch.integer(scalar.slot, scalar.size, signed=True) != scalar.value for scalar in guard.scalars):
        return "an integer argument differs"
    if any(launch.integer(pointer.slot) % ALIGNMENT for pointer in guard.aligned):
        return "a pointer is not aligned"
    return _overlap(guard, recording)


def regrouped(launch: Launch, block: Dim3) -> Dim3 | None:
    """The grid that runs the same threads in blocks of another shape."""
    x, y, z = (blocks * old // new for blocks, old, new in zip(launch.grid, launch.block, block, strict=True))
    axes = zip((x, y, z), block, launch.grid, launch.block, GRID_LIMITS, strict=True)
    fits = all(count * new == blocks * old and count <= limit for count, new, blocks, old, limit in axes)
    return (x, y, z) if fits else None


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
        for other, _, other_buffer in pointers:
            if other is pointer or not (pointer.written or other.written):
                continue
            if other_buffer is buffer:
                return "two pointers share an allocation"
            if address == other_buffer.end and not (proved and pointer.forward):
                return "a pointer may be the end of another argument's allocation"
    return ""
