"""Natural loops, their counters and their trip counts."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from passsearch.analysis.control.flow import postorder
from passsearch.analysis.control.graph import Graph
from passsearch.llvm.values import Kind, Op, Predicate, Value, instructions_of, terminator

_RELATIONS = {"EQ": operator.eq, "NE": operator.ne, "LT": operator.lt, "LE": operator.le, "GT": operator.gt,
              "GE": operator.ge}  # fmt: skip


class Counter(NamedTuple):
    """A phi that begins as `start`. Each turn's `advanced` adds an amount that the loop does not change."""

    phi: Value
    start: Value
    advanced: Value


class Test(NamedTuple):
    """The loop goes on while `tested`, a counter or its advanced value, stands in this relation to `bound`."""

    counter: Counter
    tested: Value
    predicate: Predicate
    bound: Value


@dataclass(frozen=True)
class Loop:
    graph: Graph
    header: int
    blocks: frozenset[int]

    @property
    def latches(self) -> list[int]:
        return [block for block in self.graph.predecessors[self.header] if block in self.blocks]

    @property
    def exiting(self) -> list[int]:
        return [b for b in self.graph.blocks if b in self.blocks and not self.blocks >= set(self.graph.successors[b])]

    def defines(self, value: Value) -> bool:
        return value.kind == Kind.INSTRUCTION and value.block in self.blocks

    @property
    def counters(self) -> list[Counter]:
        found = []
        for phi in (value for value in instructions_of(self.header) if value.op == Op.PHI):
            starts, nexts = ({v for v, source in phi.incoming if (source in self.blocks) == side} for side in (0, 1))
            if len(starts) == len(nexts) == 1 and self._advances(advanced := nexts.pop(), phi):
                found.append(Counter(phi, starts.pop(), advanced))
        return found

    @property
    def test(self) -> Test | None:
        """Only of a loop with one way out, which every turn passes."""
        if len(exiting := self.exiting) != 1 or not all(self.graph.dominates(exiting[0], b) for b in self.latches):
            return None
        branch = terminator(exiting[0])
        if branch.op != Op.BRANCH or (comparison := branch.operand(0)).op != Op.ICMP:
            return None
        predicate = comparison.predicate if branch.successors[0] in self.blocks else comparison.predicate.negated
        left, right = comparison.operands
        for counter in self.counters:
            for tested, relation, bound in ((left, predicate, right), (right, predicate.swapped, left)):
                if tested in (counter.phi, counter.advanced) and not self.defines(bound):
                    return Test(counter, tested, relation, bound)
        return None

    def trip_count(self, known: Callable[[Value], int | None] = lambda value: value.integer) -> int | None:
        """How often its header runs, given signed values. None if that is not known, or the counter would wrap."""
        if not (test := self.test) or test.counter.advanced.op == Op.GEP:
            return None
        phi, start, advanced = test.counter
        first, step, bound = map(known, (start, advanced.operand(advanced.operand(0) == phi), test.bound))
        if first is None or not step or bound is None:
            return None
        size, step = 1 << phi.type.bits, -step if advanced.op == Op.SUB else step
        least = -size // 2 * (not test.predicate.name.startswith("U"))
        first, bound = ((n - least) % size + least for n in (first + step * (test.tested == advanced), bound))
        # It stops at once, or next to where the counter passes the bound.
        near = max((bound - first) // step, 0)
        goes_on = _RELATIONS[test.predicate.name[-2:]]
        turns = next((turn for turn in (0, 1, near, near + 1) if not goes_on(first + turn * step, bound)), None)
        return turns + 1 if turns is not None and least <= first + turns * step < least + size else None

    def _advances(self, advanced: Value, phi: Value) -> bool:
        if advanced.op not in (Op.ADD, Op.SUB, Op.GEP):
            return False
        operands = advanced.operands
        base, *amounts = operands[::-1] if advanced.op == Op.ADD and operands[1] == phi else operands
        return base == phi and not any(map(self.defines, amounts))


def find_loops(graph: Graph) -> list[Loop]:
    """Outer ones first. A cycle with two ways in is no loop."""
    loops = []
    for header in graph.blocks:
        blocks, latches = {header}, [block for block in graph.predecessors[header] if graph.dominates(header, block)]
        for latch in latches:
            if latch not in blocks:
                postorder(latch, graph.predecessors, blocks)
        if latches:
            loops.append(Loop(graph, header, frozenset(blocks)))
    return loops
