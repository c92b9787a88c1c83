"""Runs straight-line integer PTX on arrays, to compare what two compilers wrote. It shares no code with passsearch."""

import operator
import re

import numpy as np

_STATEMENT = re.compile(r"([a-z][\w.]*)\s+([^;]*);")
_PLAIN = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "xor")},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert, "min": np.minimum, "max": np.maximum},
    **{"shl": operator.lshift, "shr": operator.rshift, "mov": operator.pos, "cvt": operator.pos, "cvta": operator.pos},
    "mad": lambda a, b, c: a * b + c,
}


def _lane(word, index, bits, is_signed=False):
    lane = word >> index * bits & (1 << bits) - 1
    return lane - (lane >> bits - 1 << bits) if is_signed else lane


def _joined(lanes, bits):
    return sum(_lane(lane, 0, bits) << index * bits for index, lane in enumerate(lanes))


def _evaluate(operation, words, values):
    if operation == "prmt":
        a, b, selector = values
        picks = [_lane(selector, place, 4) for place in range(4)]
        return _joined([_lane(b if pick & 4 else a, pick & 3, 8, True) >> (pick & 8) for pick in picks], 8)
    if operation == "lop3":
        a, b, c, table = values
        rows = (row for row in range(8) if table >> row & 1)
        return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)
    if operation.startswith("vabsdiff"):
        bits = 32 // int(operation[-1])
        gaps = [abs(_lane(values[0], index, bits) - _lane(values[1], index, bits)) for index in range(32 // bits)]
        return values[2] + sum(gaps) if words[-1] == "add" else _joined(gaps, bits)
    kind, bits, pairs = re.fullmatch(r"([bsu])(\d+)(x2)?", words[-1]).groups()
    # Addresses are small numbers here.
    bits = min(int(bits), 32)
    lanes = ([_lane(value, index, bits, kind == "s") for value in values] for index in range(2 if pairs else 1))
    results = [_PLAIN[operation](*operands) for operands in lanes]
    return _joined(results, bits) if pairs else results[0]


def stored_words(body, arguments, special=()):
    """By address. `arguments` has each parameter's value, or an array of them."""
    registers, memory = dict(special), {}

    def read(operand):
        if operand.startswith("{"):
            return _joined(map(read, operand.strip("{}").split(",")), 16)
        return registers[operand] if operand in registers else int(operand.rstrip("U"), 0)

    for name, rest in _STATEMENT.findall(re.sub(r"\.reg[^;]*;", "", body)):
        operation, *words = name.split(".")
        target, *sources = re.findall(r"\{[^}]*\}|[^,]+", re.sub(r"\s", "", rest))
        if name.startswith("ld.param"):
            registers[target] = arguments[int(sources[0].strip("]").rpartition("_")[2])]
        elif operation == "st":
            memory[sum(map(read, target.strip("[]").split("+")))] = _lane(read(sources[0]), 0, 32)
        elif target.startswith("{"):
            halves = target.strip("{}").split(",")
            registers |= {half: _lane(read(sources[0]), index, 16) for index, half in enumerate(halves)}
        else:
            registers[target] = _lane(_evaluate(operation, words, list(map(read, sources))), 0, 32)
    return memory
