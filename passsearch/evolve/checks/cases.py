"""What a rewrite is checked on. No guard stands before a patched kernel, so other launches are tried too."""

from collections.abc import Iterator

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recording import Launch

# A smaller integer is more likely a mode than a size.
_LEAST_SIZE = 8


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
