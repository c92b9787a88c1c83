"""Fixes which multiplies and adds fuse, before any fact or pass can change that.

The baseline fuses in two steps, which are copied here as CUDA 13.0 and clang 22 were seen to take them.
First the compiler that writes the PTX fuses within a basic block. Then ptxas fuses each product that is
only ever added or subtracted. Both prefer the left operand.

Two more habits show in large kernels. nvcc may move the subtraction of a product from a constant down to its
uses, where ptxas cannot reach it (mode `sunk`). And ptxas may leave shared products alone (`single-use`).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

from passsearch.formats.capture import Arithmetic
from passsearch.formats.recipe import DEFAULT_FUSION, EXACT_FUSIONS, INEXACT_FUSIONS, Fusion, Route
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Kind, Op, Value
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.transform import GivenTransform, Rewriting, Stage

_REASSOCIATE, _NO_SIGNED_ZEROS, _CONTRACT = 1, 8, 32
_SUFFIXES: dict[int, str] = {TypeKind.FLOAT: "f32", TypeKind.DOUBLE: "f64"}
_NVCC_MAX_USES = 4

# What the baseline's optimiser does first decides which products are shared, and which operand is the left.
_COMBINE = "instcombine<no-verify-fixpoint>"
_SIMPLIFY = f"{_COMBINE},simplifycfg,reassociate,loop-mssa(loop-rotate,licm),gvn,{_COMBINE},simplifycfg"
_UNROLL = "loop(indvars,loop-unroll-full),sroa"
_UNROLLED = f"function({_SIMPLIFY},{_UNROLL},{_SIMPLIFY},{_UNROLL},{_SIMPLIFY},dse,reassociate,{_COMBINE})"
_BEFORE: dict[Fusion, str] = {
    "optimized": f"function({_SIMPLIFY},reassociate,{_COMBINE})",
    "unrolled": _UNROLLED,
    "sunk": _UNROLLED,
    "single-use": _UNROLLED,
}


_SENTENCES = {
    "free": "Lets LLVM choose which multiplies and adds to fuse, which changes rounding.",
    "reassociate": "Lets LLVM reorder floating-point arithmetic, which changes rounding.",
}


class Fuse(GivenTransform):
    NAME = "fusion"
    SUMMARY = "Chooses how the baseline's fused multiply-adds are found. `free` and `reassociate` change results."
    STAGE = Stage.ROUNDING
    IS_IMPLIED = True
    mode: Fusion = DEFAULT_FUSION

    def rewrite(self, work: Rewriting) -> None:
        fix_fusion(work.module, self.mode, work.arithmetic, work.is_clang)

    @property
    def is_exact(self) -> bool:
        return self.mode in EXACT_FUSIONS

    @property
    def rounding_twin(self) -> Self:
        alike = (mode for mode in EXACT_FUSIONS if _BEFORE.get(mode) == _BEFORE.get(self.mode))
        return type(self)(mode=next(alike)) if self.is_exact else self

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        exact = EXACT_FUSIONS if situation.summary.has_products else EXACT_FUSIONS[:1]
        return [Choice(cls.NAME, [(cls(mode=mode),) for mode in (*exact, *INEXACT_FUSIONS)], must_agree=True)]

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"fusion {steps[0].mode}" if steps[0] != cls() else ""

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [_SENTENCES[step.mode] for step in steps if not step.is_exact]


class _Term(NamedTuple):
    """A product that is one side of an addition or subtraction."""

    addition: Value
    side: int
    is_negated: bool
    product: Value


def fix_fusion(module: Module, fusion: Fusion, arithmetic: Arithmetic, is_clang: bool) -> None:
    """Exact modes make every fused pair an `llvm.fma`; the back end then rounds all else on its own."""
    if fusion in ("free", "reassociate"):
        flags = _CONTRACT | (_REASSOCIATE | _NO_SIGNED_ZEROS if fusion == "reassociate" else 0)
        for instruction in _arithmetic(module):
            llvm().SetFastMathFlags(instruction.ref, flags)
        return
    for instruction in _arithmetic(module):
        # The C API can add flags but not clear them.
        if llvm().GetFastMathFlags(instruction.ref):
            instruction.erase(Builder(module, instruction).binary(instruction.op, *instruction.operands))
    if not arithmetic.fused_multiply_add or not any(value.op == Op.FMUL for value in _arithmetic(module)):
        return
    module.run(_BEFORE.get(fusion, ""))
    sides = (1, 0) if fusion == "source-right" else (0, 1)
    _fuse_all(module, sides, _clang_choice if is_clang else _nvcc_choice)
    _fuse_all(module, sides, partial(_ptxas_choice, fusion))


def _arithmetic(module: Module) -> list[Value]:
    return [value for value in module.instructions if value.op in (Op.FADD, Op.FSUB, Op.FMUL)]


def _fuse_all(module: Module, sides: tuple[int, int], choose: Callable[[list[_Term]], _Term | None]) -> None:
    additions = (value for value in _arithmetic(module) if value.op != Op.FMUL and value.type.kind in _SUFFIXES)
    # All choices are made first, since fusing changes the counts of uses that they depend on.
    choices = [choose([term for side in sides if (term := _term(addition, side))]) for addition in additions]
    for term in filter(None, choices):
        _fuse(module, term)
    module.run("function(dce)")


def _term(addition: Value, side: int) -> _Term | None:
    operand = addition.operand(side)
    is_negated = operand.op == Op.FNEG
    product = operand.operand(0) if is_negated else operand
    return _Term(addition, side, is_negated, product) if product.op == Op.FMUL else None


def _nvcc_choice(terms: list[_Term]) -> _Term | None:
    def fuses(term: _Term) -> bool:
        users = term.product.users
        is_local = all(user.op == Op.FADD and user.block == term.product.block for user in users)
        return term.addition.op == Op.FADD and is_local and len(users) <= _NVCC_MAX_USES

    return min(filter(fuses, terms), key=lambda term: len(term.product.users) > 1, default=None)


def _clang_choice(terms: list[_Term]) -> _Term | None:
    local = (term for term in terms if term.product.block == term.addition.block)
    return min(local, key=lambda term: len(term.product.users), default=None)


def _ptxas_choice(fusion: Fusion, terms: list[_Term]) -> _Term | None:
    def is_only_added(value: Value) -> bool:
        return all(
            user.op in (Op.FADD, Op.FSUB) or (user.op == Op.FNEG and is_only_added(user)) for user in value.users
        )

    def fuses(term: _Term) -> bool:
        addition = term.addition
        has_constant = addition.operand(1 - term.side).kind == Kind.FLOAT
        if fusion == "sunk" and has_constant and all(user.block != addition.block for user in addition.users):
            return False
        return is_only_added(term.product) and (fusion != "single-use" or len(term.product.users) == 1)

    return min(filter(fuses, terms), key=lambda term: len(term.product.users), default=None)


def _fuse(module: Module, term: _Term) -> None:
    addition, side = term.addition, term.side
    subtracts, builder = addition.op == Op.FSUB, Builder(module, addition)
    first, second = term.product.operands
    addend = addition.operand(1 - side)
    if term.is_negated != (subtracts and side == 1):
        first = builder.negate(first)
    if subtracts and side == 0:
        addend = builder.negate(addend)
    addition.erase(builder.call(f"llvm.fma.{_SUFFIXES[addition.type.kind]}", addition.type, [first, second, addend]))
