"""Divisions and remainders that are spelt out. Their parts' own intervals would bound nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from passsearch.analysis.control.graph import Graph
from passsearch.llvm.values import Op, Predicate, Value, terminator

_REMAINDERS = {"sdiv": "srem", "udiv": "urem", "mdiv": "mrem", "hdiv": "hrem"}
_HIGH_PRODUCTS = ("llvm.nvvm.mulhi.ui", "llvm.nvvm.mulhi.ull")
# The factor and the carry with which `hdiv` only shifts.
_UNSCALED = (-1, 1)


class Term(NamedTuple):
    """An operation on intervals, and its operands. A division's first is the dividend."""

    name: str
    operands: tuple["Term | Value | int", ...]


def division_of(value: Value, graph: Graph) -> Term | None:
    if value.op != Op.SUB:
        return _quotient(value, graph)
    # x - x / y * y
    for quotient, y in _both_ways(value.operand(1), Op.MUL):
        name, operands = _quotient(quotient, graph) or ("", ())
        if operands[:1] == (value.operand(0),) and name in ("mdiv", "hdiv"):
            return Term(_REMAINDERS[name], (*operands, y))
        if operands == (value.operand(0), y):
            return Term(_REMAINDERS[name], operands)
    return None


def _quotient(value: Value, graph: Graph) -> Term | None:
    if value.op in (Op.SDIV, Op.UDIV):
        return Term("sdiv" if value.op == Op.SDIV else "udiv", tuple(value.operands))
    scaled, shift = _shifted(value)
    for high, x in _both_ways(scaled, Op.ADD) if value.op == Op.LSHR else ():
        if high.called_name == _HIGH_PRODUCTS[0] and x in high.arguments:
            return Term("mdiv", (x, high.operand(high.operand(0) == x), shift))
    # Libraries leave the product out for a divisor that no factor fits, such as 1.
    for compared, product, x, is_if_equal in _alternatives(scaled, graph):
        product, own_shift = _shifted(product) if scaled == value else (product, shift)
        if found := next(_scalings(product, x), None):
            pairs = zip((*found, own_shift), (*_UNSCALED, shift), strict=True)
            picks = (Term("pick", (*compared, *(pair if is_if_equal else pair[::-1]))) for pair in pairs)
            return Term("hdiv", (x, *picks))
    return None


def _shifted(value: Value) -> tuple[Value, Value | int]:
    return (value.operand(0), value.operand(1)) if value.op == Op.LSHR else (value, 0)


def _scalings(product: Value, x: Value) -> Iterator[tuple[Value, Value | int]]:
    """The factor and the carry, if it is `umulhi(x + carry, factor)`."""
    for step in (1, -1) if product.called_name in _HIGH_PRODUCTS else ():
        number, factor = product.arguments[::step]
        if number == x:
            yield factor, 0
        yield from ((factor, carry) for own, carry in _both_ways(number, Op.ADD) if own == x)


def _alternatives(value: Value, graph: Graph) -> Iterator[tuple[list[Value], Value, Value, bool]]:
    """Of a choice by an equality: what is compared, one arm, the other, and whether the first is for equal values."""
    if value.op == Op.SELECT:
        condition, *arms = value.operands
    elif value.op == Op.PHI and len(value.incoming) == 2 and value.block in graph.dominators.immediate:
        branch = terminator(fork := graph.dominators.immediate[value.block])
        ways = {
            value.block if source == fork else source: arm
            for arm, source in value.incoming
            if source == fork or list(graph.predecessors.get(source, ())) == [fork]
        }
        if branch.op != Op.BRANCH or len(ways) != 2 or set(branch.successors) != set(ways):
            return
        condition, arms = branch.operand(0), [ways[block] for block in branch.successors]
    else:
        return
    if condition.op == Op.ICMP and condition.predicate in (Predicate.EQ, Predicate.NE):
        is_equality = condition.predicate == Predicate.EQ
        yield condition.operands, arms[0], arms[1], is_equality
        yield condition.operands, arms[1], arms[0], not is_equality


def _both_ways(value: Value, op: Op) -> Iterator[tuple[Value, Value]]:
    if value.op == op:
        first, second = value.operands
        yield from ((first, second), (second, first))
