"""Along which axes a kernel's PTX knows a thread only by its index in the whole grid.

`analysis/geometry.py` asks this of the IR. The vendor route asks here, since its release builds have no LLVM.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from passsearch.formats.named import AXES
from passsearch.nvidia.ptx import Symbol

_ALONE = re.compile(
    r"abs|add|addc|and|bfe|bfi|bfind|bra|brev|call|clz|cnot|copysign|cos|cvt|cvta|div|dp[24]a|ex2|exit|fma|ld|lg2|lop3"
    r"|mad|madc|max|min|mov|mul|neg|not|or|popc|prmt|rcp|rem|ret|rsqrt|sad|selp|set|setp|shf|shl|shr|sin|sqrt|st|sub"
    r"|subc|tanh|testp|trap|xor"
)
_TOGETHER = re.compile(r"\.(?:shared|volatile|acquire|release|relaxed|mmio|async|bulk|callprototype|calltargets)\b")
# After braces and labels, and with its predicate left out.
_STATEMENT = re.compile(r"(?:[\s{}]|[\w$]+:(?!:))*+(?:@\S+\s+)?(\S*)(.*)", re.DOTALL)
_REGISTER = re.compile(r"%[\w$.]+")
_GEOMETRY = ("tid", "ntid", "ctaid", "nctaid")
_COPY = re.compile(r"mov\.[bsu]32|cvt\.[su]64\.[su]32")
_SUM_OR_PRODUCT = re.compile(r"(add|mul|mad)(?:\.lo|\.wide)?\.[su](?:32|64)")
# What an operation on these makes. An empty name stands for a value that is none of them.
_RESULTS = {
    ("mul", "ctaid", "ntid"): "first thread",
    ("add", "first thread", "tid"): "index",
    ("mad", "ctaid", "ntid", "tid"): "index",
    ("mul", "nctaid", "ntid"): "count",
    ("mad", "nctaid", "ntid", ""): "count",
}
# The same under any block shape.
_SHAPELESS = ("index", "count")


class _Instruction(NamedTuple):
    opcode: str
    operands: list[str]
    registers: list[str]


def free_axes(code: Sequence[Symbol]) -> str:
    """`code` is an entry with all that it reaches. The threads of an axis that is never read race with one another."""
    if any(_TOGETHER.search(symbol.text) or not (symbol.is_variable or symbol.is_definition) for symbol in code):
        return ""
    functions = [list(_instructions(symbol)) for symbol in code if not symbol.is_variable]
    if not all(map(_runs_alone, functions)):
        return ""
    made = {axis: {result for function in functions for result in _results(function, axis)} for axis in AXES}
    return "".join(axis for axis in AXES if "index" in made[axis] and None not in made[axis])


def _instructions(function: Symbol) -> Iterator[_Instruction]:
    for text in function.text.partition("{")[2].split(";"):
        if (found := _STATEMENT.match(text)) and found[1]:
            yield _Instruction(found[1], list(map(str.strip, found[2].split(","))), _REGISTER.findall(found[2]))


def _runs_alone(function: Sequence[_Instruction]) -> bool:
    """A register that is not declared is a special one, such as the lane's number."""
    known = {name for line in function if line.opcode == ".reg" for name in line.registers}
    known.update(f"%{name}.{axis}" for name in _GEOMETRY for axis in AXES)
    lines = [line for line in function if not line.opcode.startswith(".")]
    return all(_ALONE.fullmatch(line.opcode.partition(".")[0]) for line in lines) and all(
        name in known or name.rstrip("0123456789") in known for line in lines for name in line.registers
    )


def _results(function: Sequence[_Instruction], axis: str) -> Iterator[str | None]:
    """For each instruction that meets the axis's geometry, what it makes; None where the block's shape would show."""
    holds, count = {f"%{name}.{axis}": name for name in _GEOMETRY}, 0
    while count < (count := len(holds)):
        for line in function:
            if (result := _result(line, holds)) and result not in _SHAPELESS:
                holds.setdefault(line.operands[0], result)
    for line in function:
        if not holds.keys().isdisjoint(line.registers):
            result = _result(line, holds)
            # A register that is written twice holds something else at times.
            yield result if holds.get(line.operands[0]) == (None if result in _SHAPELESS else result) else None


def _result(line: _Instruction, holds: dict[str, str]) -> str | None:
    sources = [holds.get(operand, "") for operand in line.operands[1:]]
    if not _REGISTER.fullmatch(line.operands[0]):
        return None
    if _COPY.fullmatch(line.opcode):
        return sources[0] if sources[0] in _GEOMETRY else None
    operation = _SUM_OR_PRODUCT.fullmatch(line.opcode)
    return _RESULTS.get((operation[1], *sorted(sources[:2]), *sources[2:])) if operation else None
