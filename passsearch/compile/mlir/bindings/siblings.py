"""Joins neighbouring loops that are independent. MLIR's own fusion declines those that accumulate in memory."""

import itertools
from typing import Any

from passsearch.compile.mlir.bindings.legality import LOOP
from passsearch.compile.mlir.bindings.operations import Operation, body, inside

_RANGE = ("lowerBoundMap", "upperBoundMap", "step")


def fuse_siblings(module: Operation) -> None:
    while pair := next(((a, b) for a, b in _neighbours(module) if _are_independent(a, b)), None):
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


def _are_independent(first: Operation, second: Operation) -> bool:
    if len(first.results) or len(second.results) or list(first.operands) != list(second.operands):
        return False
    if any(first.attributes[name] != second.attributes[name] for name in _RANGE):
        return False
    pairs = ((first, second), (second, first))
    return not any(memref in _touched(other) for loop, other in pairs for memref in _written(loop))


def _written(loop: Operation) -> list[Any]:
    return [store.operands[1] for store in inside(loop, "affine.store")]


def _touched(loop: Operation) -> list[Any]:
    return [operand for operation in inside(loop) for operand in operation.operands]
