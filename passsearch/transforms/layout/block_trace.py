"""Walks one block of threads through a kernel's IR, with no data, and logs its shared addresses.

The threads that wait at the earliest basic block go next, so those that part meet again as a warp's lanes do. At a
branch whose condition is not known, they go both ways.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from passsearch.analysis.control.flow import Nest, flattened, loop_nest
from passsearch.analysis.shared_arrays import SharedAccess, accesses_of, shared_arrays
from passsearch.formats.document import Dim3
from passsearch.llvm.module import Module
from passsearch.llvm.values import Op, Value, terminator
from passsearch.transforms.layout.lane_values import Certainty, Integers, Lanes, LaneValues, Mask

_SPACING = 1 << 24
TURNS, _GUESSED_TURNS = 64, 4
# After so many instructions, each loop that is left runs once.
_EFFORT = 40_000


class TracedAccess(NamedTuple):
    """One instruction, run once. `offsets` has a byte offset for each thread, and -1 for those that took no part."""

    # Equal for accesses that the compiler may join, if they are neighbours.
    group: int
    width: int
    offsets: Integers


def trace_block(module: Module, kernel: Value, block: Dim3, turns: int = TURNS) -> dict[str, list[TracedAccess]]:
    """By the array's symbol. Accesses whose addresses depend on data are left out."""
    with np.errstate(all="ignore"):
        return _Walk(module, kernel, block, turns).run()


def _loops(nest: Nest) -> Iterator[list[int]]:
    """Each one's blocks, its header first."""
    for item in nest:
        if isinstance(item, list):
            yield list(flattened(item))
            yield from _loops(item)


class _Walk:
    def __init__(self, module: Module, kernel: Value, block: Dim3, turns: int) -> None:
        self._most_turns = turns
        arrays = shared_arrays(module)
        self._arrays = [(array.variable.name, module.size_of(array.variable.value_type)) for array in arrays]
        self._values = LaneValues(module, block, {a.variable: (i + 1) * _SPACING for i, a in enumerate(arrays)})
        self._ends = {block: terminator(block) for block in kernel.blocks}
        self._successors = {block: end.successors for block, end in self._ends.items()}
        nest = loop_nest(kernel.blocks[0], self._successors)
        self._rank = {block: position for position, block in enumerate(flattened(nest))}
        self._loops = {blocks[0]: set(blocks) for blocks in _loops(nest)}
        shared = {access.instruction for array in arrays for access in array.accesses}
        self._accesses: dict[Value, list[SharedAccess]] = {value: accesses_of(module, value) for value in shared}
        self._phis: dict[int, list[tuple[Value, dict[int, Value]]]] = defaultdict(list)
        self._steps: dict[int, list[Value]] = defaultdict(list)
        needed = self._needed()
        for value in kernel.instructions:
            if value in needed and value.op == Op.PHI:
                self._phis[value.block].append((value, {origin: source for source, origin in value.incoming}))
            elif value in shared or (value in needed and self._values.formula(value)) or ".bar" in value.called_name:
                self._steps[value.block].append(value)
        self._waiting: dict[int, Mask] = {kernel.blocks[0]: np.ones(math.prod(block), bool)}
        self._turns: Counter[int] = Counter()
        self._guessed: set[int] = set()
        self._effort = 0
        self._groups = itertools.count()
        self._log: dict[str, list[TracedAccess]] = defaultdict(list)

    def run(self) -> dict[str, list[TracedAccess]]:
        while self._waiting:
            block = min(self._waiting, key=self._position)
            mask = self._waiting.pop(block)
            self._execute(self._steps[block], mask)
            for following, taken in list(self._branch(block, mask)):
                if taken.any():
                    self._enter(block, following, taken)
        return dict(self._log)

    def _position(self, block: int) -> tuple[int, int]:
        """A loop's next turn comes after its last block, and so waits for the threads that are still in this one."""
        size = len(self._loops[block]) if self._turns[block] else 0
        return self._rank[block] + max(size - 1, 0), size

    def _needed(self) -> set[Value]:
        pending = [access.pointer for accesses in self._accesses.values() for access in accesses]
        pending += [end.operand(0) for block, end in self._ends.items() if len(self._successors[block]) > 1]
        needed = set()
        while pending:
            if (value := pending.pop()) not in needed:
                needed.add(value)
                formula = self._values.formula(value)
                pending += value.operands if value.op == Op.PHI else formula.inputs if formula else []
        return needed

    def _execute(self, steps: Sequence[Value], mask: Mask) -> None:
        self._effort += len(steps) + 1
        # For each array, whether its latest access wrote, and that access's group.
        latest: dict[str, tuple[bool, int]] = {}
        for step in steps:
            if step in self._accesses:
                for access in self._accesses[step]:
                    self._note(access, mask, latest)
            elif self._values.formula(step):
                self._values.run(step, mask)
            else:
                latest.clear()

    def _note(self, access: SharedAccess, mask: Mask, latest: dict[str, tuple[bool, int]]) -> None:
        addresses, certainty = self._values[access.pointer]
        index = (int(addresses[mask.argmax()]) + _SPACING // 2) // _SPACING - 1
        if certainty == Certainty.UNKNOWN or not 0 <= index < len(self._arrays):
            return
        symbol, size = self._arrays[index]
        offsets = addresses - (index + 1) * _SPACING
        active = mask & (offsets >= 0) & (offsets <= size - access.width)
        if symbol not in latest or latest[symbol][0] != access.writes or not access.is_divisible:
            latest[symbol] = access.writes, next(self._groups)
        if active.any():
            self._log[symbol].append(TracedAccess(latest[symbol][1], access.width, np.where(active, offsets, -1)))

    def _branch(self, block: int, mask: Mask) -> Iterator[tuple[int, Mask]]:
        end, successors = self._ends[block], self._successors[block]
        if len(successors) < 2:
            yield from ((following, mask) for following in successors)
            return
        condition, certainty = self._values[end.operand(0)]
        left = [h for h, body in self._loops.items() if block in body and not body.issuperset(successors)]
        if certainty or any(self._turns[header] + 1 >= self._limit(header) for header in left):
            self._guessed.update(left if certainty else ())
            yield from ((following, mask) for following in successors)
        elif end.op == Op.SWITCH:
            cases = [condition == self._values[case].values for case in end.cases]
            yield from zip(successors, [mask & ~np.any(cases, axis=0), *(mask & case for case in cases)], strict=True)
        else:
            yield from zip(successors, (mask & (condition != 0), mask & (condition == 0)), strict=True)

    def _limit(self, header: int) -> int:
        return 1 if self._effort > _EFFORT else _GUESSED_TURNS if header in self._guessed else self._most_turns

    def _enter(self, origin: int, block: int, mask: Mask) -> None:
        waiting = self._waiting.get(block)
        if block in self._loops and waiting is None:
            is_back = origin in self._loops[block]
            if is_back and self._turns[block] + 1 >= self._limit(block):
                return
            self._turns[block] = self._turns[block] + 1 if is_back else 0
        arriving = [(phi, self._values[sources[origin]]) for phi, sources in self._phis[block]]
        for phi, (values, certainty) in arriving:
            if waiting is not None:
                went_both_ways = Certainty.GUESSED if (waiting & mask).any() else Certainty.KNOWN
                certainty = max(certainty, self._values[phi].certainty, went_both_ways)
            self._values.assign(phi, Lanes(values, certainty), mask)
        self._waiting[block] = mask if waiting is None else waiting | mask
