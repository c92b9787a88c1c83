"""What an instruction does besides giving a value. `accesses` says where in memory."""

import re
from collections.abc import Iterable
from enum import Flag, auto
from functools import reduce
from operator import or_

from passsearch.analysis.ranges import REGISTER
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value

GEOMETRY = frozenset(f"{REGISTER}{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz")
# Intrinsics that take a pointer, and touch no memory.
MARKERS = ("llvm.lifetime", "llvm.nvvm.isspacep", "llvm.invariant")

# The runtime's functions that only print, or end the launch.
REPORTING = ("vprintf", "__assertfail")
# Functions that stand for a value while a kernel is rewritten.
STAND_IN = "passsearch."
# PTX that only computes. The carry flag would tie one statement to another.
_COMPUTING = re.compile(
    r"(?:@!?\w+\s+)?(?!\S*\.cc\b)(?:add|sub|mul|mad|fma|div|rem|abs|neg|min|max|mov|cvt|set|setp|selp|slct|and|or|xor|not"
    r"|shl|shr|shf|prmt|lop3|bfe|bfi|bfind|brev|clz|popc|sad|dp4a|dp2a|mul24|mad24|rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh"
    r"|copysign|testp|v(?:add|sub|min|max|absdiff|avrg|set)[24]?)\.[^%\[]*"
)
_READING = re.compile(r"ld\.global\.nc\.[^%]*")


class Effect(Flag):
    NONE = 0
    READS = auto()
    WRITES = auto()
    # Atomic or volatile, or a fence: other threads may see it, or be seen by it, with no barrier between.
    ORDERED = auto()
    BARRIER = auto()
    # It depends on the other lanes of its warp, or on where and when it runs.
    COLLECTIVE = auto()
    # Assembly that does more than compute, or a function whose body is not here.
    UNKNOWN = auto()


# By how an NVVM intrinsic's name begins; the first that fits.
_INTRINSICS = {
    ("bar.warp",): Effect.COLLECTIVE,
    ("bar",): Effect.BARRIER,
    ("membar", "fence", "atomic", "mbarrier", "cp", "griddepcontrol"): Effect.ORDERED,
    ("shfl", "vote", "match", "redux", "activemask", "wmma", "mma", "read", "elect", "nanosleep"): Effect.COLLECTIVE,
}


def effects_of(instruction: Value) -> Effect:
    """A call to a function of the module has none itself: its body's instructions have them."""
    op = instruction.op
    if op in (Op.LOAD, Op.STORE):
        access = Effect.READS if op == Op.LOAD else Effect.WRITES
        return access if instruction.is_plain_access else access | Effect.ORDERED
    if op in (Op.ATOMICRMW, Op.CMPXCHG):
        return Effect.READS | Effect.WRITES | Effect.ORDERED
    if op != Op.CALL:
        return Effect.ORDERED if op == Op.FENCE else Effect.NONE
    name = instruction.called_name
    if (text := instruction.assembly) is not None:
        return _assembly_effects(text.strip())
    if not name.startswith("llvm."):
        is_known = name.startswith(STAND_IN) or (name and not instruction.callee.is_declaration)
        return Effect.NONE if is_known else Effect.UNKNOWN
    if name in GEOMETRY or name.startswith(MARKERS):
        return Effect.NONE
    short = name.removeprefix("llvm.nvvm.")
    effect = next((effect for beginnings, effect in _INTRINSICS.items() if short.startswith(beginnings)), Effect.NONE)
    has_pointers = any(argument.type.kind == TypeKind.POINTER for argument in instruction.arguments)
    return effect | Effect.READS | Effect.WRITES if has_pointers else effect


def _assembly_effects(text: str) -> Effect:
    if _READING.fullmatch(text) and text.count(";") == 1:
        return Effect.READS
    statements = [part.lstrip("{} \t\n") for part in text.split(";")]
    # A register that is declared outside braces is there for other statements.
    is_closed = text.startswith("{") and text.endswith("}")
    is_pure = all(_COMPUTING.fullmatch(s) or (is_closed and s.startswith(".reg")) for s in statements if s)
    return Effect.NONE if is_pure and any(statements) else Effect.UNKNOWN


def all_effects(instructions: Iterable[Value]) -> Effect:
    return reduce(or_, map(effects_of, instructions), Effect.NONE)
