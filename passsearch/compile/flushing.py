"""Keeps a variant flushing denormals, and making NaNs canonical, exactly where the baseline does.

Arithmetic does both, and moving or masking bits does neither. LLVM knows no such difference: it drops `x * 1`, and
takes `x ^ sign` for a negation. A site is a place where that would show. A first compile watches the sites, and the
real one protects those that changed, so all other code stays as LLVM makes it.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from passsearch.analysis.effects import STAND_IN
from passsearch.analysis.floats.constants import Constant, PossibleConstants, float_operands
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import FLOATS
from passsearch.llvm.values import Kind, Op, Value

_WATCH, _NO_MEMORY = f"{STAND_IN}watch.", 0
_ARITHMETIC = (Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV, Op.FNEG, Op.FPEXT, Op.FPTRUNC)
_CONVERSIONS = (Op.SITOFP, Op.UITOFP)
_MASKS = (Op.AND, Op.OR, Op.XOR)
_CHOOSING = ("llvm.minnum", "llvm.maxnum", "llvm.nvvm.fmin", "llvm.nvvm.fmax")
_ABSOLUTE = ("llvm.fabs", "llvm.nvvm.fabs")
_COMPUTING = (*_CHOOSING, *_ABSOLUTE, "llvm.fma", "llvm.nvvm.fma")
_COPIES = (Op.PHI, Op.SELECT, Op.BITCAST, Op.FREEZE)
# What the back end folds lies between these, whatever the passes were.
_BACK_END_AT_LEAST = "function(instsimplify)"
_BACK_END_AT_MOST = "function(sroa,early-cse,gvn,instcombine<no-verify-fixpoint>)"
# What the other operand must be for an operation to vanish.
_NEUTRAL: dict[int, Constant] = {
    Op.FMUL: Constant.ONE,
    Op.FDIV: Constant.ONE,
    Op.FADD: Constant.NEGATIVE_ZERO,
    Op.FSUB: Constant.ZERO | Constant.NEGATIVE_ZERO,
}


class Site(NamedTuple):
    """An operand that arithmetic computes and `instruction` passes on; with no operand, a mask of a float's bits."""

    instruction: Value
    operand: int | None


class Outcome(Enum):
    KEPT = auto()
    # The passes have kept it, but the back end has folds of its own.
    AT_RISK = auto()
    CHANGED = auto()


def find_sites(module: Module) -> dict[int, Site]:
    """By their numbers, which depend on the module alone, and are negative for masks."""
    constants, sites = PossibleConstants(module), dict[int, Site]()
    for instruction in module.instructions:
        if _is_mask_site(instruction) and _is_seen(instruction):
            sites[-1 - len(sites)] = Site(instruction, None)
        elif not _uses_the_number(instruction):
            for index, operand in enumerate(instruction.operands):
                is_exit = (
                    operand.type.kind in FLOATS and _is_computed(operand) and _can_be_uncomputed(operand, constants)
                )
                if is_exit and (instruction.op not in _COPIES or _ends_computing(instruction)):
                    sites[len(sites)] = Site(instruction, index)
    return sites


def watch(module: Module) -> None:
    for number, site in find_sites(module).items():
        value = site.instruction if site.operand is None else site.instruction.operand(site.operand)
        users = value.users
        sign = [value.operand(1)] if _is_copysign(value) else []
        call = Builder.after(module, value).call(f"{_WATCH}{number}", value.type, [value, *sign])
        for name in ("nounwind", "willreturn"):
            call.callee.add_attribute(name)
        call.callee.add_attribute("memory", _NO_MEMORY)
        for user in users if site.operand is None else [site.instruction]:
            user.replace_operand(value, call)


def outcomes(module: Module, as_nvcc: bool) -> dict[int, Outcome]:
    """Of each watched site that is left. `as_nvcc` leaves out the folds that only LLVM makes."""
    module.run(_BACK_END_AT_LEAST)
    surely = _changed(module, as_nvcc)
    module.run(_BACK_END_AT_MOST)
    possibly = _changed(module, as_nvcc)
    return {
        number: Outcome.CHANGED if has_changed else Outcome.AT_RISK if possibly.get(number) else Outcome.KEPT
        for number, has_changed in surely.items()
    }


def protect(module: Module, numbers: frozenset[int]) -> None:
    sites = find_sites(module)
    for instruction, operand in (sites[number] for number in sorted(numbers)):
        if operand is None:
            builder = Builder(module, instruction)
            for index, value in enumerate(instruction.operands[:2]):
                instruction.set_operand(index, builder.hidden(value))
        else:
            value = instruction.operand(operand)
            builder = Builder.after(module, value)
            one = builder.hidden(Value.real(value.type, 1.0))
            instruction.replace_operand(value, builder.binary(Op.FMUL, value, one))


def _changed(module: Module, as_nvcc: bool) -> dict[int, bool]:
    changed = {}
    for function in (function for function in module.functions if function.name.startswith(_WATCH) and function.users):
        number = int(function.name.removeprefix(_WATCH))
        calls = (call for call in module.calls_to(function.name) if not as_nvcc or _can_nvcc_fold(call))
        origins = (origin for call in calls for origin in _origins(call))
        changed[number] = any(map(_is_sign_arithmetic if number < 0 else _is_uncomputed, origins))
    return changed


def _can_nvcc_fold(watched: Value) -> bool:
    """It never takes an integer's mask for arithmetic, and knows a sign only from a literal or an absolute value."""
    signs = float_operands(watched)[1:]
    if signs and signs[0].op == Op.FNEG:
        signs = signs[0].operands
    is_known = (sign.number is not None or sign.called_name.startswith(_ABSOLUTE) for sign in signs)
    return watched.type.kind in FLOATS and all(is_known)


def _is_copysign(value: Value) -> bool:
    return value.called_name.startswith("llvm.copysign")


def _is_arithmetic(value: Value) -> bool:
    return value.op in _ARITHMETIC or value.called_name.startswith(_COMPUTING)


def _is_sign_arithmetic(value: Value) -> bool:
    return value.op == Op.FNEG or value.called_name.startswith("llvm.fabs")


def _is_math(value: Value) -> bool:
    """A call that rounds its result, as arithmetic does."""
    name = value.called_name
    takes_floats = name.startswith("llvm.") and bool(float_operands(value))
    return takes_floats and not name.startswith(
        ("llvm.copysign", "llvm.nvvm.shfl", "llvm.nvvm.d2i.", "llvm.nvvm.atomic", "llvm.nvvm.tex")
    )


def _uses_the_number(user: Value) -> bool:
    """Such a use flushes its operand anyway."""
    return _is_arithmetic(user) or _is_math(user) or user.op in (Op.FCMP, Op.FPTOSI, Op.FPTOUI)


def _is_uncomputed(origin: Value) -> bool:
    is_literal = origin.kind not in (Kind.INSTRUCTION, Kind.ARGUMENT)
    return not (is_literal or _is_arithmetic(origin) or _is_math(origin) or origin.op in _CONVERSIONS)


def _origins(value: Value) -> Iterator[Value]:
    """The values that this one is a copy of."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        if current.op in (*_COPIES, Op.EXTRACTELEMENT) or current.called_name.startswith(_WATCH):
            sources = {Op.PHI: current.operands, Op.SELECT: current.operands[1:]}.get(Op(current.op))
            fresh = set(sources or current.operands[:1]) - seen
            pending += fresh
            seen |= fresh
        else:
            yield current


def _is_computed(value: Value) -> bool:
    return value.op != Op.BITCAST and not any(map(_is_uncomputed, _origins(value)))


def _ends_computing(copy: Value) -> bool:
    """Whether it turns a computed number into bits, or mixes it with uncomputed ones, where that can be seen."""
    return not _is_computed(copy) and _is_seen(copy)


def _is_seen(value: Value) -> bool:
    """Whether its bits reach anything but arithmetic."""
    copies, seen = [value], {value}
    for user in (user for copy in copies for user in copy.users):
        if user.op not in _COPIES and not _uses_the_number(user):
            return True
        if user.op in _COPIES and user not in seen:
            seen.add(user)
            copies.append(user)
    return False


def _is_mask_site(instruction: Value) -> bool:
    if _is_copysign(instruction):
        return instruction.type.kind in FLOATS and any(map(_is_uncomputed, _origins(instruction.operand(0))))
    if instruction.op not in _MASKS or str(instruction.type) not in ("i32", "i64"):
        return False
    sign = 1 << instruction.type.bits - 1
    if any(operand.integer not in (None, -sign, sign - 1) for operand in instruction.operands):
        return False
    # An integer in memory may be a float that the kernel has just stored.
    has_literal = any(operand.integer is not None for operand in instruction.operands)
    origins = (origin for operand in instruction.operands for origin in _origins(operand))
    return any(
        _is_uncomputed(origin) and (origin.type.kind in FLOATS or (has_literal and origin.op == Op.LOAD))
        for origin in origins
    )


def _can_be_uncomputed(value: Value, constants: PossibleConstants) -> bool:
    """Under any facts and passes. A wrong yes costs only the compile that watches."""
    pending, seen = [value], {value}
    for origin in (origin for current in pending for origin in _origins(current)):
        if _is_uncomputed(origin):
            return True
        operands = float_operands(origin) if _is_arithmetic(origin) else []
        for index, operand in enumerate(operands):
            others = (constants[other] for other in (*operands[:index], *operands[index + 1 :]))
            can_be_neutral = all(found & _NEUTRAL.get(origin.op, Constant.ANY) for found in others)
            # A choice also vanishes where both sides turn out to be one value.
            if operand not in seen and (can_be_neutral or origin.called_name.startswith(_CHOOSING)):
                pending.append(operand)
                seen.add(operand)
    return False
