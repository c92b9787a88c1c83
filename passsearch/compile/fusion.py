"""Fixes which multiplies and adds fuse, before any fact or pass can change that."""

from passsearch.formats.recipe import Fusion
from passsearch.ir.llvm.library import llvm
from passsearch.ir.llvm.module import Builder, Module
from passsearch.ir.llvm.types import TypeKind
from passsearch.ir.llvm.values import Op, Value

_REASSOCIATE, _NO_SIGNED_ZEROS, _CONTRACT = 1, 8, 32
_SUFFIXES: dict[int, str] = {TypeKind.FLOAT: "f32", TypeKind.DOUBLE: "f64"}
# The simplifications that decide what a compiler's back end sees. None unrolls or needs a fact.
_OPTIMISE = (
    "function(instcombine<no-verify-fixpoint>,simplifycfg,reassociate,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,simplifycfg)"
)


def fix_fusion(module: Module, fusion: Fusion, baseline_fuses: bool) -> None:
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
    if not baseline_fuses:
        return
    is_late = fusion.startswith("optimized")
    if is_late:
        module.run(_OPTIMISE)
    for instruction in _arithmetic(module):
        if instruction.op != Op.FMUL and instruction.type.kind in _SUFFIXES:
            _fuse(module, instruction, fusion.endswith("right"), same_block=is_late)
    module.run("function(dce)")


def _arithmetic(module: Module) -> list[Value]:
    return [value for value in module.instructions if value.op in (Op.FADD, Op.FSUB, Op.FMUL)]


def _fuse(module: Module, addition: Value, prefers_right: bool, same_block: bool) -> None:
    products = []
    for side, term in enumerate(addition.operands):
        is_negated = term.op == Op.FNEG
        product = term.operand(0) if is_negated else term
        if product.op == Op.FMUL and (not same_block or product.block == addition.block):
            products.append((len(product.users), side != prefers_right, side, is_negated, product))
    if not products:
        return
    *_, side, is_negated, product = min(products)
    subtracts, builder = addition.op == Op.FSUB, Builder(module, addition)
    first, second = product.operands
    addend = addition.operand(1 - side)
    if is_negated != (subtracts and side == 1):
        first = builder.negate(first)
    if subtracts and side == 0:
        addend = builder.negate(addend)
    name = f"llvm.fma.{_SUFFIXES[addition.type.kind]}"
    addition.erase(builder.call(name, addition.type, [first, second, addend]))
