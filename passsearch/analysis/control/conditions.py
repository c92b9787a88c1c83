"""The integer comparisons that are known to hold in each basic block."""

from collections.abc import Iterator
from typing import NamedTuple

from passsearch.analysis.control.graph import Graph
from passsearch.llvm.values import Op, Predicate, Value, terminator


class Order(NamedTuple):
    """`smaller + gap <= larger`."""

    smaller: Value
    larger: Value
    gap: int
    is_signed: bool


def known_orders(graph: Graph) -> dict[int, tuple[Order, ...]]:
    """By block: the conditions of the branches that every path to it has taken."""
    # A loop's way back does not count as a way in.
    ways_in = {block: [b for b in ways if not graph.dominates(block, b)] for block, ways in graph.predecessors.items()}
    entered = {block: list(on_edge(block, found[0])) for block, found in ways_in.items() if len(found) == 1}
    orders: dict[int, tuple[Order, ...]] = {}
    for block in graph.blocks:
        orders[block] = (*entered.get(block, ()), *orders.get(graph.dominators.immediate[block], ()))
    return orders


def on_edge(block: int, predecessor: int) -> Iterator[Order]:
    branch = terminator(predecessor)
    if branch.op == Op.BRANCH and len(set(branch.successors)) == 2:
        yield from implied(branch.operand(0), branch.successors[0] == block)


def implied(condition: Value, holds: bool) -> Iterator[Order]:
    op = condition.op
    if op == (Op.AND if holds else Op.OR):
        for part in condition.operands:
            yield from implied(part, holds)
    elif op == Op.SELECT:
        # `a && b` is `select a, b, false`, and `a || b` is `select a, true, b`.
        first, if_true, if_false = condition.operands
        constant, second = (if_false, if_true) if holds else (if_true, if_false)
        if constant.integer is not None and bool(constant.integer) != holds:
            yield from (*implied(first, holds), *implied(second, holds))
    elif op == Op.ICMP and condition.predicate not in (Predicate.EQ, Predicate.NE):
        name = (condition.predicate if holds else condition.predicate.negated).name
        smaller, larger = condition.operands[:: 1 if "L" in name else -1]
        yield Order(smaller, larger, int(name.endswith("T")), name.startswith("S"))
