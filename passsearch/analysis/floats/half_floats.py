"""CUDA's half and bfloat16 are integers in the IR. Only the assembly that uses or makes them tells."""

import re

from passsearch.llvm.values import Op, Value

_SIXTEEN_BITS = re.compile(r"\.(b?f16)(?:x2)?\b")
_CONVERSION = re.compile(r"\bcvt(?:\.\w+)*\.(\w+?)(?:x2)?\.(\w+?)(?:x2)?\s")
# How a bfloat16 is widened before sm_90.
_WIDENING = re.compile(r"mov\.b32 \S+ \{0,")
_REPACKING = (Op.PHI, Op.SELECT, Op.BITCAST, Op.TRUNC, Op.ZEXT, Op.LSHR, Op.SHL, Op.OR, Op.FREEZE)
_AGGREGATING = (Op.EXTRACTELEMENT, Op.INSERTELEMENT, Op.EXTRACTVALUE, Op.INSERTVALUE)
_MAX_STEPS = 256


def half_kind(access: Value) -> str | None:
    """`f16` or `bf16`, for a load or store of integers that are nothing else."""
    if access.op not in (Op.LOAD, Op.STORE):
        return None
    is_load, kinds = access.op == Op.LOAD, set[str | None]()
    reached = access.users if is_load else [access.operand(0)]
    for value in reached:
        text = value.assembly
        if kind := _kind_in(text, is_load) if text else None:
            kinds.add(kind)
        elif value.op in (*_REPACKING, *_AGGREGATING) or (text and "mov.b" in text and "cvt" not in text):
            following = value.users if is_load else value.operands[value.op == Op.SELECT :]
            reached += [other for other in dict.fromkeys(following) if other not in reached]
        elif value.op not in (0, Op.LOAD, Op.STORE):
            kinds.add(None)
        if len(reached) > _MAX_STEPS:
            break
    return kinds.pop() if len(kinds) == 1 else None


def _kind_in(assembly: str, is_read: bool) -> str | None:
    if _WIDENING.search(assembly):
        return "bf16" if is_read else None
    conversions = _CONVERSION.findall(assembly)
    if len(conversions) == 1 and conversions[0][is_read] not in ("f16", "bf16"):
        return None
    found = _SIXTEEN_BITS.search(f".{conversions[0][is_read]}" if len(conversions) == 1 else assembly)
    return found[1] if found else None
