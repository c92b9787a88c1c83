"""Cuts a loop into tiles that a whole block fetches, each while the one before is used.

Every thread comes to a gate: just before the loop, or else when it has finished. Those before the loop write down where
their rows begin. All of them fetch, and only bytes that one of those threads would have read.
"""

import math
from collections.abc import Sequence

from passsearch.analysis.control.flow import postorder
from passsearch.analysis.control.progressions import ADDRESS_BITS, CountedLoop
from passsearch.formats.document import Dim3
from passsearch.formats.options.shared_layout import WIDEST_ACCESS
from passsearch.llvm.builder import Builder, new_block, truth
from passsearch.llvm.cloning import clone_blocks, prepend_block
from passsearch.llvm.module import Module
from passsearch.llvm.types import GLOBAL_SPACE, Type
from passsearch.llvm.values import Op, Predicate, Value, instructions_of, metadata, terminator
from passsearch.transforms.restructure.restructuring import (
    INDEX_BITS,
    UNROLLED_INSTRUCTIONS,
    barrier,
    integer,
    position,
    register,
    return_to,
)
from passsearch.transforms.restructure.tiles import POINTER_BYTES, Tile

_COPY = "llvm.nvvm.cp.async"
_COPIED_SIZES = (4, 8, 16)


class _Buffers:
    """One tile's shared memory: two buffers, and a table of its rows' addresses, any one of them, and the stride."""

    def __init__(self, module: Module, tile: Tile, turns: int, block: Dim3, is_asynchronous: bool) -> None:
        self.tile, self._turns, self._block, self._threads = tile, turns, block, math.prod(block)
        self._is_asynchronous = is_asynchronous and tile.size in _COPIED_SIZES
        self._buffers = module.add_shared("staged", Type.byte_array(2 * tile.bytes(turns)), WIDEST_ACCESS)
        self._address = Type.pointer(GLOBAL_SPACE)
        self._table = module.add_shared("rows", self._address.array_of(tile.rows + 2), POINTER_BYTES)

    def clear(self, builder: Builder) -> None:
        for row in self._shares(builder, self.tile.rows + 1):
            builder.store(Value.zero(self._address), self._entry(builder, row), POINTER_BYTES)

    def announce(self, builder: Builder, counted: CountedLoop) -> None:
        for index, (_, address) in enumerate(self.tile.streams):
            first = builder.offset(address.base, counted.computed(builder, address.first))
            first = builder.in_space(first, self._address)
            builder.store(first, self._entry(builder, self._own_row(builder, index)), POINTER_BYTES)
        builder.store(first, self._entry(builder, integer(self.tile.rows)), POINTER_BYTES)
        stride = counted.computed(builder, self.tile.stride)
        builder.store(stride, self._entry(builder, integer(self.tile.rows + 1)), POINTER_BYTES)

    def any_row(self, builder: Builder) -> Value:
        return self._start(builder, integer(self.tile.rows))

    def fill_gaps(self, builder: Builder) -> None:
        """A row that no thread wants repeats another, so that fetching needs no branch."""
        for row in self._shares(builder, self.tile.rows):
            start = self._start(builder, row)
            is_gap = builder.compare(Predicate.EQ, start, Value.zero(self._address))
            start = builder.select(is_gap, self.any_row(builder), start)
            builder.store(start, self._entry(builder, row), POINTER_BYTES)

    def fetch(self, builder: Builder, first: Value, last: Value) -> list[Value]:
        """The tile that begins at turn `first`. Turns after `last` repeat that one."""
        tile, wide, fetched = self.tile, Type.integer(ADDRESS_BITS), []
        stride = tile.stride.constant or builder.load(wide, self._entry(builder, integer(tile.rows + 1)), POINTER_BYTES)
        for row, turn in self._elements(builder):
            wanted = builder.index((first, 1), (builder.resize(turn, wide), 1))
            distance = builder.binary(Op.MUL, builder.call("llvm.umin.i64", wide, [wanted, last]), stride)
            source = builder.offset(self._start(builder, row), distance)
            if self._is_asynchronous:
                places = [self._place(builder, first, row, turn), source]
                builder.call(f"{_COPY}.ca.shared.global.{tile.size}", Type.void(), places)
            else:
                fetched.append(builder.load(tile.type, source, tile.size))
                fetched[-1].set_metadata("invariant.load", metadata([]))
        return fetched

    def put(self, builder: Builder, first: Value, fetched: Sequence[Value]) -> None:
        if self._is_asynchronous:
            builder.call(f"{_COPY}.wait.all", Type.void(), [])
        for value, (row, turn) in zip(fetched, self._elements(builder), strict=False):
            builder.store(value, self._place(builder, first, row, turn), self.tile.size)

    def reads(self, builder: Builder, first: Value, turn: Value) -> dict[Value, Value]:
        """What stands for each of the loop's loads."""
        places = (self._place(builder, first, self._own_row(builder, n), turn) for n in range(len(self.tile.streams)))
        loads = (builder.load(self.tile.type, place, self.tile.size) for place in places)
        return {stream.load: load for stream, load in zip(self.tile.streams, loads, strict=True)}

    def _own_row(self, builder: Builder, stream: int) -> Value:
        first, step = self.tile.first_row(stream)
        return builder.index((position(builder, self._block, self.tile.axes), step), plus=first)

    def _entry(self, builder: Builder, row: Value) -> Value:
        return builder.advance(self._table, builder.index((row, POINTER_BYTES)))

    def _start(self, builder: Builder, row: Value) -> Value:
        return builder.load(self._address, self._entry(builder, row), POINTER_BYTES)

    def _shares(self, builder: Builder, count: int) -> list[Value]:
        """A thread's part of so many things. Threads that are left over repeat the last."""
        own = position(builder, self._block)
        shares = [builder.index((own, 1), plus=start) for start in range(0, count, self._threads)]
        return [*shares[:-1], builder.call("llvm.umin.i32", own.type, [shares[-1], integer(count - 1)])]

    def _elements(self, builder: Builder) -> list[tuple[Value, Value]]:
        """Rows and turns, such that neighbouring lanes fetch neighbouring bytes."""
        inner = self._turns if self.tile.is_along else self.tile.rows
        shares = self._shares(builder, self.tile.rows * self._turns)
        pairs = [(builder.binary(Op.UDIV, share, inner), builder.binary(Op.UREM, share, inner)) for share in shares]
        if self._threads % inner == 0 and self.tile.rows * self._turns % self._threads == 0:
            # Written so that LLVM sees what the shares have in common.
            steps = range(0, len(shares) * self._threads // inner, self._threads // inner)
            pairs = [(builder.index((pairs[0][0], 1), plus=step), pairs[0][1]) for step in steps]
        return pairs if self.tile.is_along else [(row, turn) for turn, row in pairs]

    def _place(self, builder: Builder, first: Value, row: Value, turn: Value) -> Value:
        number = builder.binary(Op.UDIV, builder.resize(first, Type.integer(INDEX_BITS)), self._turns)
        parity = builder.binary(Op.AND, number, 1)
        buffer = builder.advance(self._buffers, builder.index((parity, self.tile.bytes(self._turns))))
        for index, pitch in zip((row, turn), self.tile.pitches(self._turns), strict=True):
            buffer = builder.advance(buffer, builder.index((index, pitch)))
        return buffer


class Staging:
    def __init__(
        self,
        module: Module,
        counted: CountedLoop,
        tiles: Sequence[Tile],
        turns: int,
        block: Dim3,
        is_asynchronous: bool,
    ) -> None:
        self._module, self._counted, self._turns = module, counted, turns
        self._buffers = [_Buffers(module, tile, turns, block, is_asynchronous) for tile in tiles]
        self._count = module.add_shared("turns", Type.integer(ADDRESS_BITS), POINTER_BYTES)
        self._phis = [value for value in instructions_of(counted.loop.header) if value.op == Op.PHI]
        # What the loop carries from turn to turn, and from tile to tile.
        self._state: dict[Value, Value] = {}

    def write(self, kernel: Value, helpers: int) -> None:
        """Threads whose index along z is not 0 are `helpers`, if there is more than 1."""
        module, counted, gate = self._module, self._counted, new_block(self._counted.latch)
        builder, body = prepend_block(module, kernel)
        self._state = {phi: builder.variable(phi.type) for phi in self._phis}
        takes_part = builder.variable(Type.integer(1))
        builder.write(takes_part, truth(False))
        for buffers in self._buffers:
            buffers.clear(builder)
        barrier(builder)
        builder.branch_if(builder.compare(Predicate.EQ, register(builder, "tid.z", helpers), 0), body, gate)

        builder = Builder(module, terminator(counted.preheader))
        builder.write(takes_part, truth(True))
        builder.store(counted.turns(builder), self._count, POINTER_BYTES)
        for buffers in self._buffers:
            buffers.announce(builder, counted)
        self._carry(builder, counted.preheader, {})

        self._write_tiles(Builder.at_end(module, gate), takes_part)
        terminator(counted.preheader).retarget({counted.loop.header: gate})
        return_to(module, counted.loop.graph.blocks, gate)
        # Values from before the loop no longer dominate their uses. This gives them phis.
        module.run("function(unreachableblockelim,reg2mem,mem2reg,simplifycfg,early-cse)")

    def _write_tiles(self, builder: Builder, takes_part: Value) -> None:
        wide = Type.integer(ADDRESS_BITS)
        done, begin, header, full, last, rest = (new_block(builder.block) for _ in range(6))
        Builder.at_end(self._module, done).leave()
        barrier(builder)
        any_row = self._buffers[0].any_row(builder)
        builder.branch_if(builder.compare(Predicate.EQ, any_row, Value.zero(any_row.type)), done, begin)

        builder.move_to(begin)
        for buffers in self._buffers:
            buffers.fill_gaps(builder)
        barrier(builder)
        known = self._counted.loop.trip_count()
        count = integer(known, ADDRESS_BITS) if known else builder.load(wide, self._count, POINTER_BYTES)
        final = builder.binary(Op.SUB, count, 1)
        fetched = [buffers.fetch(builder, Value.zero(wide), final) for buffers in self._buffers]
        builder.branch(header)

        builder.move_to(header)
        first = builder.phi(wide, [(Value.zero(wide), begin)])
        held = [[builder.phi(value.type, [(value, begin)]) for value in values] for values in fetched]
        for buffers, values in zip(self._buffers, held, strict=True):
            buffers.put(builder, first, values)
        # The other buffer is free once all have come here.
        barrier(builder)
        following = builder.index((first, 1), plus=self._turns)
        builder.branch_if(builder.compare(Predicate.ULT, following, count), full, last)

        builder.move_to(full)
        fetched = [buffers.fetch(builder, following, final) for buffers in self._buffers]
        with builder.only_if(builder.read(takes_part)):
            self._write_full_tile(builder, first)
        for phis, values in zip(([first], *held), ([following], *fetched), strict=True):
            for phi, value in zip(phis, values, strict=True):
                phi.add_incoming(value, builder.block)
        builder.branch(header, unrolled=1)

        builder.move_to(last)
        builder.branch_if(builder.read(takes_part), rest, done)
        builder.move_to(rest)
        self._write_last_tile(builder, first)

    def _write_full_tile(self, builder: Builder, first: Value) -> None:
        blocks, after = self._counted.blocks, new_block(builder.block)
        turn, again, end = self._write_turn(builder, first, blocks)
        # Its number of turns is known, so the loop's own test goes.
        builder.move_to(end.block)
        end.erase()
        size = sum(len(instructions_of(block)) for block in blocks)
        unrolled = min(self._turns, 1 << max(0, (UNROLLED_INSTRUCTIONS // size).bit_length() - 1))
        builder.branch_if(builder.compare(Predicate.ULT, turn, self._turns - 1), again, after)
        Builder.at_end(self._module, again).branch(turn.block, unrolled)
        builder.move_to(after)

    def _write_last_tile(self, builder: Builder, first: Value) -> None:
        """With a copy of what follows the loop, since other threads may run that before the gate."""
        later = postorder(self._counted.loop.header, self._counted.loop.graph.successors, set())[::-1]
        turn, again, end = self._write_turn(builder, first, later)
        back = terminator(self._counted.latch).successors.index(self._counted.loop.header)
        end.retarget({end.successors[back]: again})
        Builder.at_end(self._module, again).branch(turn.block, unrolled=1)

    def _write_turn(self, builder: Builder, first: Value, blocks: Sequence[int]) -> tuple[Value, int, Value]:
        """Returns the turn's number in its tile, an open block that leads to the next, and the branch at its end."""
        before, top, again = builder.block, new_block(builder.block), new_block(builder.block)
        builder.branch(top)
        builder.move_to(top)
        turn = builder.phi(Type.integer(INDEX_BITS), [(integer(0), before)])
        given = {phi: builder.read(variable) for phi, variable in self._state.items()}
        for buffers in self._buffers:
            given |= buffers.reads(builder, first, turn)
        copies = clone_blocks(self._module, blocks, given)
        builder.branch(copies.blocks[self._counted.loop.header])
        end = terminator(copies.blocks[self._counted.latch])
        self._carry(Builder(self._module, end), self._counted.latch, copies.values)
        turn.add_incoming(Builder.at_end(self._module, again).index((turn, 1), plus=1), again)
        return turn, again, end

    def _carry(self, builder: Builder, source: int, copies: dict[Value, Value]) -> None:
        for phi, variable in self._state.items():
            value = next(value for value, block in phi.incoming if block == source)
            builder.write(variable, copies.get(value, value))
