"""Which values a thread holds at once."""

from collections.abc import Iterator

from passsearch.analysis.control.graph import Graph
from passsearch.llvm.values import Op, Value, instructions_of


def live_sets(graph: Graph, values: set[Value]) -> Iterator[frozenset[Value]]:
    """Before each instruction but a phi, those of `values` that have been computed and are still to be used."""
    bodies = {block: instructions_of(block) for block in graph.blocks}
    phis = {block: [value for value in body if value.op == Op.PHI] for block, body in bodies.items()}
    entering = {block: frozenset[Value]() for block in graph.blocks}

    def backwards(block: int) -> Iterator[frozenset[Value]]:
        targets = graph.successors[block]
        passed = (value for target in targets for phi in phis[target] for value, way in phi.incoming if way == block)
        live = frozenset(values.intersection(passed)).union(*(entering[target] for target in targets))
        for instruction in reversed(bodies[block][len(phis[block]) :]):
            yield (live := live - {instruction} | values.intersection(instruction.operands))

    has_changed = True
    while has_changed:
        has_changed = False
        for block in reversed(graph.blocks):
            *_, first = backwards(block)
            has_changed |= entering[block] != (found := first.difference(phis[block]))
            entering[block] = found
    for block in graph.blocks:
        yield from backwards(block)
