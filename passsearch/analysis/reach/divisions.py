"""Divisions and remainders that are spelt out. Their parts' own intervals would bound nothing."""

from collections.abc import Iterator

from passsearch.llvm.values import Op, Value

_REMAINDERS = {"sdiv": "srem", "udiv": "urem", "mdiv": "mrem"}


def division_of(value: Value) -> tuple[str, list[Value]] | None:
    """An operation on intervals, and its operands, the dividend first."""
    if value.op in (Op.SDIV, Op.UDIV):
        return "sdiv" if value.op == Op.SDIV else "udiv", value.operands
    if value.op == Op.LSHR:
        for high, x in _both_ways(value.operand(0), Op.ADD):
            if high.called_name == "llvm.nvvm.mulhi.ui" and x in high.arguments:
                return "mdiv", [x, high.operand(high.operand(0) == x), value.operand(1)]
    # x - x / y * y
    for quotient, y in _both_ways(value.operand(1), Op.MUL) if value.op == Op.SUB else ():
        name, operands = (quotient.op != Op.SUB and division_of(quotient)) or ("", [])
        if operands[:1] == [value.operand(0)] and (name == "mdiv" or operands[1] == y):
            return _REMAINDERS[name], [*operands, y] if name == "mdiv" else operands
    return None


def _both_ways(value: Value, op: Op) -> Iterator[tuple[Value, Value]]:
    if value.op == op:
        first, second = value.operands
        yield from ((first, second), (second, first))
