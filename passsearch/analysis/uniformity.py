"""Along which of a launch's six indices each value of a kernel can differ.

Two threads are compared at the same turn of every loop that both are in, and the kernel is taken to be free of races.
"""

from collections import defaultdict, deque
from collections.abc import Sequence

from passsearch.analysis.addresses import Addresses
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import Loop
from passsearch.analysis.effects import Effect, all_effects, effects_of
from passsearch.analysis.ranges import REGISTER
from passsearch.llvm.module import Module
from passsearch.llvm.types import SHARED_SPACE, TypeKind
from passsearch.llvm.values import Op, Value, instructions_of, terminator

Indices = frozenset[str]
THREADS, BLOCKS = (frozenset(f"{name}.{axis}" for axis in "xyz") for name in ("tid", "ctaid"))
ALL = THREADS | BLOCKS


class Uniformity:
    def __init__(self, module: Module, kernel: Value, graph: Graph, loops: Sequence[Loop]) -> None:
        self._graph, self._loops, self._addresses = graph, loops, Addresses(module, kernel, loops)
        self._may_poll = bool(all_effects(module.instructions) & (Effect.ORDERED | Effect.UNKNOWN))
        self._values: dict[Value, Indices] = defaultdict(frozenset)
        self._blocks: dict[int, Indices] = defaultdict(frozenset)
        pending = deque((value, self._own(value)) for block in graph.blocks for value in instructions_of(block))
        while pending:
            value, indices = pending.popleft()
            if not indices <= self._values[value]:
                self._values[value] |= indices
                affected = self._parted_by(value, indices) if value.op in (Op.BRANCH, Op.SWITCH) else value.users
                pending.extend((user, indices) for user in affected)

    def varies(self, value: Value) -> Indices:
        return self._values[value]

    def parted(self, block: int) -> Indices:
        """Along which threads can differ in whether, or how often, they run the block."""
        return self._blocks[block]

    def _own(self, value: Value) -> Indices:
        if (register := value.called_name.removeprefix(REGISTER)) in ALL:
            return frozenset({register})
        if value.op == Op.ALLOCA or (value.op == Op.CALL and not value.called_name.startswith("llvm.")):
            return ALL
        if (effects := effects_of(value)) == Effect.NONE or value.type.kind == TypeKind.VOID:
            return frozenset()
        if effects != Effect.READS or self._may_poll:
            return BLOCKS if effects == Effect.BARRIER else ALL
        # Each block has its own shared memory, and only an argument is known to lead elsewhere.
        base = self._addresses.pointer(value.operand(0)).base
        assert base
        is_common = base.op == 0 and base.type.address_space != SHARED_SPACE
        return frozenset() if is_common else BLOCKS

    def _parted_by(self, branch: Value, indices: Indices) -> list[Value]:
        """The phis where its paths join, and what reads a loop's values after threads have left at different turns."""
        if branch != terminator(block := branch.block) or block not in self._graph.successors:
            return []
        controlled = self._graph.controlled(block)
        for member in controlled:
            self._blocks[member] |= indices
        affected = [value for join in self._graph.joins(block) for value in instructions_of(join) if value.op == Op.PHI]
        if block in controlled:
            # Also for a cycle that is no loop: a thread may come round again while another goes on.
            cycles = [loop.blocks for loop in self._loops if block in loop.blocks and loop.header in controlled]
            for cycle in cycles or [frozenset()]:
                values = [value for member in cycle or controlled for value in instructions_of(member)]
                affected += [user for value in values for user in value.users if user.block not in cycle]
        return affected
