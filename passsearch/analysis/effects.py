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
# PTX that only computes.
_COMPUTING = re.compile(
    r"(?:@!?\w+\s+)?(?:addc?|subc?|mul|madc?|fma|div|rem|abs|neg|min|max|mov|cvta?|set|setp|selp|slct|and|or|xor|not"
    r"|shl|shr|shf|prmt|lop3|bfe|bfi|bfind|brev|clz|popc|sad|dp4a|dp2a|mul24|mad24|rcp|sqrt|rsqrt|ex2|lg2|sin|cos|tanh"
    r"|copysign|testp|bmsk|szext|fns|cnot|v(?:add|sub|min|max|absdiff|avrg|set|shl|shr|mad)[24]?)\.[^%\[]*"
)
_SETS_CARRY, _TAKES_CARRY = re.compile(r"\.cc\b"), re.compile(r"\b(?:add|sub|mad)c\.")
_SHUFFLING = re.compile(r"shfl\.sync\.[^%\[]*")
# Cooperative groups read where their block's reserved shared memory lies, mostly to no purpose.
_LOCATING = re.compile(r"mov\.[ub]32\s+[$\w]+,\s*%(?:laneid|lanemask_\w\w|reserved_smem_offset_1)\s*")
_READING = re.compile(r"ld\.global\.nc\.[^%]*")
_SEQUENCING = re.compile(r"griddepcontrol\.\w+\s*;")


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
    # It waits for the kernel before, or triggers the one after. Doing so twice is as doing so once.
    SEQUENCING = auto()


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
        return _assembly_effects(text.strip(), is_used=bool(instruction.users))
    if not name.startswith("llvm."):
        is_known = name.startswith(STAND_IN) or (name and not instruction.callee.is_declaration)
        return Effect.NONE if is_known else Effect.UNKNOWN
    if name in GEOMETRY or name.startswith(MARKERS):
        return Effect.NONE
    short = name.removeprefix("llvm.nvvm.")
    effect = next((effect for beginnings, effect in _INTRINSICS.items() if short.startswith(beginnings)), Effect.NONE)
    has_pointers = any(argument.type.kind == TypeKind.POINTER for argument in instruction.arguments)
    return effect | Effect.READS | Effect.WRITES if has_pointers else effect


def _assembly_effects(text: str, is_used: bool) -> Effect:
    if _READING.fullmatch(text) and text.count(";") == 1:
        return Effect.READS
    if _SEQUENCING.fullmatch(text):
        return Effect.SEQUENCING
    statements = list(filter(None, (part.lstrip("{} \t\n") for part in text.split(";"))))
    # A register that is declared outside braces is there for other statements.
    is_closed = text.startswith("{") and text.endswith("}")
    others = [s for s in statements if not (_COMPUTING.fullmatch(s) or (is_closed and s.startswith(".reg")))]
    shuffles = [s for s in others if not _LOCATING.fullmatch(s)]
    if not (statements and _keeps_its_carry(statements) and all(map(_SHUFFLING.fullmatch, shuffles))):
        return Effect.UNKNOWN
    return Effect.COLLECTIVE if shuffles or (others and is_used) else Effect.NONE


def _keeps_its_carry(statements: list[str]) -> bool:
    """A carry flag that comes from outside, or is left there, ties one piece of assembly to another."""
    chain = [s for s in statements if _SETS_CARRY.search(s) or _TAKES_CARRY.search(s)]
    is_open = chain and (_TAKES_CARRY.search(chain[0]) or _SETS_CARRY.search(chain[-1]))
    return not (is_open or any(s.startswith("@") for s in chain))


def all_effects(instructions: Iterable[Value]) -> Effect:
    return reduce(or_, map(effects_of, instructions), Effect.NONE)
