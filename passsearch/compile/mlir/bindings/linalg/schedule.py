"""Tiles a linalg function's operations for blocks and threads, and promotes their operands.

A reduction is only ever cut along its outermost loop, and its parts run in order in one thread. So each result keeps
its operations and their order.
"""

import math
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from passsearch.compile.mlir.bindings.linalg import edges, script
from passsearch.compile.mlir.bindings.linalg.indices import (
    constant,
    digits,
    is_below,
    only_if,
    points,
    registers,
    scaled,
    take_turn,
)
from passsearch.compile.mlir.bindings.linalg.reading import element_bytes
from passsearch.compile.mlir.bindings.operations import Operation, body, inside
from passsearch.compile.mlir.nests import Nest
from passsearch.formats.options.tiling import Tiling

# On a tile in shared memory: which of its operation's tiles it is.
SLOT = "passsearch.slot"
_VECTOR_BYTES = 16


class Schedule:
    def __init__(self, function: Operation, tiling: Tiling) -> None:
        self._function, self._tiling = function, tiling
        grid, block = tiling.launch.grid, tiling.block
        with ir.InsertionPoint.at_block_begin(body(function)):
            self._block = points(registers("block_id", grid), tiling.blocks)
            x, y, z = registers("thread_id", block)
            self._thread = scaled(scaled(z, block[1], y), block[0], x)
            depth = block[2] // tiling.helpers
            self._is_owner = is_below(z, depth)
            self._owner = points([x, y, arith.remui(z, constant(depth))], tiling.owners)

    def apply(self, operations: Sequence[Operation], nests: Sequence[Nest]) -> None:
        tiling, was_dealt = self._tiling, False
        covered = [count * size for count, size in zip(tiling.blocks, tiling.tile, strict=True)]
        for operation, nest in zip(operations, nests, strict=True):
            is_dealt = len(nest.parallel) > len(tiling.extents)
            # Between operations that owners run, a thread meets only its own points again.
            if was_dealt or (is_dealt and nest is not nests[0]):
                _barrier(operation)
            edges.pad(operation, nest, nest.with_leading(covered, nest.turns))
            operation = _cut(operation, nest.parallel, tiling.tile, self._block)
            if is_dealt:
                turns = nest.with_leading(tiling.tile, nest.turns)
                widest = max(operand.element_bytes for operand in nest.operands)
                self._reduce(self._deal(operation, {loop: turns[loop] for loop in nest.parallel}, widest), nest)
            elif tiling.depth and nest.streamed:
                self._stream(operation, nest)
            else:
                self._own(operation, nest)
            was_dealt = is_dealt

    def _stream(self, operation: Operation, nest: Nest) -> None:
        """Brings the inputs through shared memory. Padding would add turns to a sum, so a rest is a part of its own."""
        outermost = nest.reductions[0]
        turns = nest.turns[outermost]
        depth = min(turns, self._tiling.depth)
        parts = script.split(operation, outermost, turns - turns % depth) if turns % depth else [operation]
        for part, size in zip(parts, (depth, turns % depth), strict=False):
            part, loops = script.tile(part, {outermost: size})
            copies = script.promote(part, [operand.position for operand in nest.streamed], "workgroup")
            # MLIR puts two around each copy.
            for barrier in list(inside(loops[outermost], "gpu.barrier")):
                barrier.erase()
            _barrier(copies[0])
            for slot, copy in enumerate(copies):
                buffer = copy.operands[1]
                buffer.owner.attributes[SLOT] = ir.IntegerAttr.get(ir.IndexType.get(), slot)
                self._deal(_as_linalg(copy), dict(enumerate(buffer.type.shape)), element_bytes(buffer.type))
            _barrier(part)
            self._own(part, nest, loops[outermost])

    def _own(self, operation: Operation, nest: Nest, stream: Operation | None = None) -> None:
        """Each owner runs its part of a block's tile."""
        operation = _cut(operation, nest.parallel, self._tiling.each, self._owner)
        if stream:
            script.hoist_views(stream)
        for part in self._reduce(operation, nest, stream):
            only_if(self._is_owner, [part])

    def _reduce(self, operation: Operation, nest: Nest, stream: Operation | None = None) -> list[Operation]:
        """A thread's results stay in registers while it takes the turns one by one. Returns what does that."""
        if not nest.reductions:
            return [operation]
        results = [operand.position for operand in nest.operands if operand.is_written]
        copies = list(map(_as_linalg, script.promote(operation, results, "private")))
        if stream:
            for copy in copies[: len(results)]:
                copy.move_before(stream)
            for copy in copies[len(results) :]:
                copy.move_after(stream)
        return [*copies, script.tile(operation, dict.fromkeys(nest.reductions, 1))[1][nest.reductions[0]]]

    def _deal(self, operation: Operation, turns: dict[int, int], element: int) -> Operation:
        """All of a block's threads take short runs along the last of these loops, round by round."""
        *outer, last = turns
        run = math.gcd(turns[last], max(1, _VECTOR_BYTES // element)) if self._tiling.vectors else 1
        counts = [*(turns[loop] for loop in outer), turns[last] // run]
        total, threads = math.prod(counts), math.prod(self._tiling.block)
        with ir.InsertionPoint(operation):
            rounds = scf.ForOp(constant(0), constant(-(-total // threads)), constant(1))
        with ir.InsertionPoint(rounds.body):
            number = scaled(rounds.induction_variable, threads, self._thread)
            coordinates, is_wanted = digits(number, counts), is_below(number, total)
            operation.move_before(scf.YieldOp([]).operation)
        if total % threads:
            only_if(is_wanted, [operation])
        return _cut(operation, list(turns), [*[1] * len(outer), run], coordinates)


def _cut(operation: Operation, loops: Sequence[int], sizes: Sequence[int], chosen: Sequence[ir.Value]) -> Operation:
    """Tiles the first of these loops, and keeps only the chosen tile."""
    operation, around = script.tile(operation, dict(zip(loops, sizes, strict=False)))
    for loop, turn in zip(loops, chosen, strict=False):
        take_turn(around[loop], turn)
    return operation


def _barrier(before: Operation) -> None:
    ir.Operation.create("gpu.barrier", ip=ir.InsertionPoint(before))


def _as_linalg(copy: Operation) -> Operation:
    """Only so can it be tiled and vectorised."""
    source, target = copy.operands
    rank, element = target.type.rank, target.type.element_type
    attributes = {
        "indexing_maps": ir.ArrayAttr.get([ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))] * 2),
        "iterator_types": ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * rank),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 1]),
    }
    place = ir.InsertionPoint(copy)
    generic = ir.Operation.create("linalg.generic", [], [source, target], attributes, regions=1, ip=place).operation
    block = generic.regions[0].blocks.append(element, element)
    ir.Operation.create("linalg.yield", operands=[block.arguments[0]], ip=ir.InsertionPoint(block))
    copy.erase()
    return generic
