"""Joins neighbouring loops over one range.

MLIR 22's affine-loop-fusion is not used: it can run a producer twice, or after its input has been overwritten.
"""

import itertools
from typing import Any

from passsearch.compile.mlir.bindings.legality import ACCESSES, LOOP, counter_positions
from passsearch.compile.mlir.bindings.operations import Operation, body, inside

_RANGE = ("lowerBoundMap", "upperBoundMap", "step")


def fuse_loops(module: Operation) -> None:
    while pair := next((pair for pair in _neighbours(module) if _may_fuse(*pair)), None):
        first, second = map(body, pair)
        second.arguments[0].replace_all_uses_with(first.arguments[0])
        *_, end = first.operations
        for moved in list(second.operations)[:-1]:
            moved.operation.move_before(end)
        pair[1].erase()


def _neighbours(module: Operation) -> list[tuple[Operation, Operation]]:
    blocks = (block for holder in inside(module) for region in holder.regions for block in region.blocks)
    rows = ([view.operation for view in block.operations] for block in blocks)
    return [(a, b) for row in rows for a, b in itertools.pairwise(row) if a.name == b.name == LOOP]


def _may_fuse(first: Operation, second: Operation) -> bool:
    """Where one writes what the other uses, each turn of both must keep to the slice that its counter names."""
    if len(first.results) or len(second.results) or list(first.operands) != list(second.operands):
        return False
    if any(first.attributes[name] != second.attributes[name] for name in _RANGE):
        return False
    written = [store.operands[1] for loop in (first, second) for store in inside(loop, "affine.store")]
    for memref in written:
        earlier, later = _slicing_subscripts(first, memref), _slicing_subscripts(second, memref)
        if earlier and later and not set.intersection(*earlier, *later):
            return False
    return True


def _slicing_subscripts(loop: Operation, memref: Any) -> list[set[int]]:
    """For each of the loop's accesses to the memref."""
    accesses = (access for access in inside(loop, *ACCESSES) if access.operands[ACCESSES[access.name]] == memref)
    return [counter_positions(access, loop) for access in accesses]
