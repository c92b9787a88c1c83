"""What a rewrite is checked on. No guard stands before a patched kernel, so other launches are tried too."""

from collections.abc import Iterator

from passsearch.formats.blobs import BlobStore
from passsearch.formats.recording import Buffer, Launch, Recording
from passsearch.ir.summary import KernelSummary

_FENCE_BYTES = 4096
_FENCE_BYTE = b"\xa5"
# A smaller integer is more likely a mode than a size.
_LEAST_SIZE = 8


def fenced(recording: Recording, store: BlobStore) -> Recording:
    """With the free bytes on both sides of each allocation as buffers, so that a write to them shows."""
    buffers = sorted((b for b in recording.buffers if b.kind != "variable"), key=lambda buffer: buffer.address)
    fences = []
    for below, above in zip([None, *buffers], [*buffers, None], strict=True):
        start = below.end if below else 0
        middle = min(start + _FENCE_BYTES, above.address if above else 1 << 64) if below else 0
        spans = [(start, middle), *([(max(middle, above.address - _FENCE_BYTES), above.address)] if above else [])]
        for first, end in (span for span in spans if span[0] < span[1]):
            chunk = store.put(_FENCE_BYTE * (end - first))
            # Said to hold pointers, it is never taken for an array of floats.
            fences.append(Buffer(kind="device", address=first, size=end - first, before=(chunk,), holds_pointers=True))
    return recording.replace(buffers=(*recording.buffers, *fences))


def other_launches(launch: Launch, summary: KernelSummary) -> Iterator[tuple[str, Launch]]:
    """Each with words for it. They count only where the original copes with them."""
    arguments = [bytearray.fromhex(argument) for argument in launch.arguments]
    for integer in summary.integers:
        if (value := launch.integer(integer.slot, integer.size, signed=True)) >= _LEAST_SIZE:
            smaller = (value - 3).to_bytes(integer.size, "little")
            arguments[integer.parameter][integer.offset : integer.offset + integer.size] = smaller
    if (changed := tuple(argument.hex() for argument in arguments)) != launch.arguments:
        yield "each integer argument less 3", launch.replace(arguments=changed)
    if "x" in summary.free_axes and launch.block[0] % 2 == 0:
        grid, block = (2 * launch.grid[0], *launch.grid[1:]), (launch.block[0] // 2, *launch.block[1:])
        yield "twice the blocks, of half the width", launch.replace(grid=grid, block=block)
