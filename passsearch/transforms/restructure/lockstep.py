"""Writes a kernel again so that one thread runs several of the original's, its copies, statement by statement.

A statement stands once for each set of copies in which it can differ. At a branch on which they may disagree, they go
on together if they all agree. Otherwise they run under a mask, or else one after another, up to the branch's meeting.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from passsearch.analysis.control.graph import EXIT
from passsearch.analysis.control.loops import find_loops
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.llvm.builder import Builder, new_block
from passsearch.llvm.c_api import llvm
from passsearch.llvm.cloning import clone
from passsearch.llvm.module import Module
from passsearch.llvm.values import Op, Value, instructions_of, terminator
from passsearch.transforms.restructure.covering import PLACE
from passsearch.transforms.restructure.divergence import Divergence, is_harmless
from passsearch.transforms.restructure.restructuring import UNROLLED_INSTRUCTIONS, is_barrier

# LLVM and ptxas take many seconds over more.
MOST_INSTRUCTIONS = 30_000
_HINTS = ("llvm.lifetime", "llvm.experimental.noalias", "llvm.invariant")

Copy = Dim3
# What has been read or computed in one block, by the original value and the first copy that shares it.
_Known = dict[tuple[Value, Copy], Value]


@dataclass(eq=False)
class _Path:
    """The copies that run some blocks together. When they come to `stop`, they go on at `after`."""

    copies: Sequence[Copy]
    stop: int
    after: int
    # Which of them really run. At least one does.
    mask: dict[Copy, Value] | None = None
    # Values that a copy which runs alone keeps to itself.
    own: frozenset[Value] = frozenset()
    blocks: dict[int, int] = field(default_factory=dict)


class Lockstep:
    def __init__(
        self, module: Module, divergence: Divergence, factors: Dim3, place: Callable[[Builder, int, int], Value]
    ) -> None:
        """`place` gives the index in its tile of a thread's copy, from an axis and the copy's number along it."""
        self._module, self._divergence, self._graph, self._place = module, divergence, divergence.graph, place
        self._copies = [(x, y, z) for z, y, x in itertools.product(*map(range, factors[::-1]))]
        self._body = {block: instructions_of(block) for block in self._graph.blocks}
        self._loops = {loop.header: loop for loop in find_loops(self._graph)}
        values = [value for body in self._body.values() for value in body]
        self._varying = {
            value: tuple(n > 1 and axis in divergence.varies(value) for axis, n in zip(AXES, factors, strict=True))
            for value in values
        }
        self._kept = {v for v in values if v.op == Op.PHI or any(u.op == Op.PHI or u.block != v.block for u in v.users)}
        self._variables: dict[tuple[Value, Copy | _Path], Value] = {}
        self._pending: list[tuple[_Path, int]] = []
        self._written = 0
        self._entry = Builder.at_end(module, new_block(self._graph.blocks[0]))

    def write(self) -> None:
        first, end = self._graph.blocks[0], new_block(self._graph.blocks[0])
        Builder.at_end(self._module, end).leave()
        start = self._block(_Path(self._copies, EXIT, end), first)
        while self._pending:
            self._write_block(*self._pending.pop())
        self._entry.branch(start)
        llvm().MoveBasicBlockBefore(self._entry.block, first)
        self._module.run("function(mem2reg,simplifycfg,early-cse)")

    def _first(self, value: Value, copy: Copy) -> Copy:
        x, y, z = self._varying[value]
        return copy[0] * x, copy[1] * y, copy[2] * z

    def _groups(self, value: Value, copies: Sequence[Copy]) -> list[list[Copy]]:
        groups: dict[Copy, list[Copy]] = {}
        for copy in copies:
            groups.setdefault(self._first(value, copy), []).append(copy)
        return list(groups.values())

    def _variable(self, value: Value, holder: Copy | _Path) -> Value:
        if (value, holder) not in self._variables:
            self._variables[value, holder] = self._entry.variable(value.type)
        return self._variables[value, holder]

    def _home(self, path: _Path, value: Value, copy: Copy) -> Value:
        return self._variable(value, path if value in path.own else self._first(value, copy))

    def _read(self, builder: Builder, path: _Path, known: _Known, value: Value, copy: Copy) -> Value:
        if value not in self._varying:
            return value
        if (key := (value, self._first(value, copy))) not in known:
            known[key] = builder.read(self._home(path, value, copy))
        return known[key]

    def _block(self, path: _Path, original: int) -> int:
        if original == path.stop:
            return path.after
        if original not in path.blocks:
            path.blocks[original] = new_block(self._entry.block)
            self._pending.append((path, original))
        return path.blocks[original]

    def _write_block(self, path: _Path, block: int) -> None:
        builder, known = Builder.at_end(self._module, path.blocks[block]), _Known()
        if block == EXIT:
            # Only a loop that never ends leads here.
            builder.leave()
            return
        *body, end = self._body[block]
        for instruction in body:
            name = instruction.called_name
            if not (instruction.op == Op.PHI or name.startswith(_HINTS) or (path.mask and name == "llvm.assume")):
                self._write_statement(builder, path, known, instruction)
        if end.op == Op.UNREACHABLE:
            clone(builder, end, {})
        elif end.op == Op.RETURN:
            builder.branch(self._block(path, EXIT))
        elif len(set(end.successors)) == 1:
            builder.branch(self._edge(path, known, block, end.successors[0]))
        elif len(self._groups(end, path.copies)) == 1:
            condition = self._read(builder, path, known, end.operand(0), path.copies[0])
            builder.branch_if(condition, *(self._edge(path, known, block, side) for side in end.successors))
        else:
            self._part(builder, path, known, block)

    def _write_statement(self, builder: Builder, path: _Path, known: _Known, instruction: Value) -> None:
        groups, operands = self._groups(instruction, path.copies), instruction.operands
        self._written += len(groups)
        if self._written > MOST_INSTRUCTIONS:
            raise DeclinedError("the code of so many threads would be too long")
        mask = path.mask if len(groups) > 1 and not is_harmless(instruction) else None
        for group in groups:
            given = {value: self._read(builder, path, known, value, group[0]) for value in operands}
            if (name := instruction.called_name).startswith(PLACE):
                made = self._place(builder, axis := AXES.index(name[-1]), group[0][axis])
            elif mask:
                is_wanted = builder.any_of(map(mask.__getitem__, group))
                made = builder.guarded(is_wanted, partial(clone, builder, instruction, given))
            else:
                made = clone(self._entry if instruction.op == Op.ALLOCA else builder, instruction, given)
            known[instruction, self._first(instruction, group[0])] = made
            if instruction in self._kept:
                builder.write(self._home(path, instruction, group[0]), made)

    def _edge(self, path: _Path, known: _Known, source: int, target: int) -> int:
        """A block that sets the target's phis."""
        builder, known = Builder.at_end(self._module, new_block(source)), dict(known)
        moves = []
        for phi in (value for value in self._body[target] if value.op == Op.PHI):
            value = next(value for value, block in phi.incoming if block == source)
            moves += [(phi, g, self._read(builder, path, known, value, g[0])) for g in self._groups(phi, path.copies)]
        for phi, group, value in moves:
            if target != path.stop:
                builder.write(self._home(path, phi, group[0]), value)
            elif path.mask:
                self._merge(builder, phi, group[0], value, builder.any_of(map(path.mask.__getitem__, group)))
            else:
                builder.write(self._variable(phi, path), value)
        is_main = len(path.copies) > 1 and not path.mask
        builder.branch(self._block(path, target), self._unrolling(source, target) if is_main else 0)
        return builder.block

    def _unrolling(self, latch: int, header: int) -> int:
        """The loads of several turns can merge, but LLVM's limits are for the loop of one thread."""
        loop = self._loops.get(header)
        if not loop or latch not in loop.blocks or len(self._loops.keys() & loop.blocks) > 1:
            return 0
        values = [value for block in loop.blocks for value in self._body[block] if value.op != Op.PHI]
        size, trips = sum(len(self._groups(value, self._copies)) for value in values), loop.trip_count()
        counts = (trips or 0, 8, 4, 2) * (not any(map(is_barrier, values)))
        return next((count for count in counts if 0 < count * size <= UNROLLED_INSTRUCTIONS), 0)

    def _merge(self, builder: Builder, value: Value, copy: Copy, new: Value, condition: Value) -> None:
        variable = self._variable(value, self._first(value, copy))
        builder.write(variable, builder.select(condition, new, builder.read(variable)))

    def _part(self, builder: Builder, path: _Path, known: _Known, block: int) -> None:
        end, region = terminator(block), self._graph.controlled(block)
        conditions = {copy: self._read(builder, path, known, end.operand(0), copy) for copy in path.copies}
        # A barrier must stand once, since the lanes of a warp have to meet at the same one.
        has_barrier, is_cycle = self._divergence.controls(block, is_barrier), block in region
        is_mostly_agreed = is_cycle or not self._divergence.follows_data(end)
        if is_mostly_agreed and not (path.mask or has_barrier):
            opposites = map(builder.opposite, dict.fromkeys(conditions.values()))
            for side, agreeing in zip(end.successors, (conditions.values(), opposites), strict=True):
                rest = new_block(block)
                builder.branch_if(builder.all_of(agreeing), self._edge(path, known, block, side), rest)
                builder.move_to(rest)
        if has_barrier or (not is_cycle and not region.isdisjoint(self._loops)):
            self._under_masks(builder, path, known, block, conditions)
        else:
            self._in_turn(builder, path, known, block, conditions)
        builder.branch(self._block(path, self._graph.meeting(block)))

    def _under_masks(
        self, builder: Builder, path: _Path, known: _Known, block: int, conditions: dict[Copy, Value]
    ) -> None:
        """The copies keep what they share. Those that leave go first, since a barrier would wait for them."""
        sides = self._graph.successors[block]
        for side in sorted(sides, key=lambda side: self._divergence.reaches(side, is_barrier)):
            taken = conditions if side == sides[0] else {copy: builder.opposite(c) for copy, c in conditions.items()}
            mask = {copy: builder.all_of((path.mask[copy], c)) if path.mask else c for copy, c in taken.items()}
            inner = _Path(path.copies, self._graph.meeting(block), new_block(block), mask)
            builder.branch_if(builder.any_of(mask.values()), self._edge(inner, known, block, side), inner.after)
            builder.move_to(inner.after)

    def _in_turn(self, builder: Builder, path: _Path, known: _Known, block: int, conditions: dict[Copy, Value]) -> None:
        region, meeting = self._graph.controlled(block), self._graph.meeting(block)
        own = frozenset(value for member in region for value in self._body[member])
        earlier = [v for above in self._graph.dominators.of(block) if above in region for v in self._body[above]]
        turns = [_Path([copy], meeting, new_block(block), own=own) for copy in path.copies]
        for copy, turn in zip(path.copies, turns, strict=True):
            if path.mask:
                builder.branch_if(path.mask[copy], running := new_block(block), turn.after)
                builder.move_to(running)
            for value in (value for value in earlier if value in self._kept):
                builder.write(self._variable(value, turn), builder.read(self._home(path, value, copy)))
            sides = (self._edge(turn, {}, block, side) for side in self._graph.successors[block])
            builder.branch_if(conditions[copy], *sides)
            builder.move_to(turn.after)
        # Only now, since a later copy may still have needed the old value that it shares with an earlier one.
        for value in self._divergence.results(block):
            for copy, turn in zip(path.copies, turns, strict=True):
                result = builder.read(self._variable(value, turn))
                if path.mask:
                    self._merge(builder, value, copy, result, path.mask[copy])
                else:
                    builder.write(self._home(path, value, copy), result)
