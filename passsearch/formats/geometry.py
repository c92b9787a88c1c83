"""The grid and block that a variant is launched with."""

from passsearch.formats.document import Dim3
from passsearch.formats.guard import GRID_LIMITS


def launched_grid(grid: Dim3, block: Dim3, reshape: Dim3 | None, coarsen: Dim3 | None) -> Dim3 | None:
    """None unless exactly the same threads can run."""
    extents = []
    for blocks, old, new, factor, limit in zip(
        grid, block, reshape or block, coarsen or (1, 1, 1), GRID_LIMITS, strict=True
    ):
        if blocks * old % (new * factor) or blocks * old // new > limit:
            return None
        extents.append(blocks * old // (new * factor))
    return extents[0], extents[1], extents[2]
