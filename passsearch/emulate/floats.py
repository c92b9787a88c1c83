"""Makes LLVM's own floating-point instructions act on the host as they do on a GPU."""

from passsearch.emulate.arithmetic import flushed, to_integer
from passsearch.emulate.bodies import Bodies, Body
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Op, Value

_BINARY = (Op.FADD, Op.FSUB, Op.FMUL, Op.FDIV)
_FLUSHING_CALLS = tuple(
    f"llvm.{name}."
    for name in ("fabs", "fma", "fmuladd", "sqrt", "minnum", "maxnum", "floor", "ceil", "trunc", "roundeven")
)
# A GPU puts -0 below +0, which LLVM's minnum and maxnum leave open.
_ORDERED = {"minnum": "minimumnum", "maxnum": "maximumnum"}


def match_gpu_floats(module: Module, bodies: Bodies, flushes_denormals: bool) -> None:
    for instruction in module.instructions:
        # Otherwise what fuses would depend on the host's processor.
        if instruction.op in _BINARY and llvm().GetFastMathFlags(instruction.ref):
            instruction.erase(Builder(module, instruction).binary(instruction.op, *instruction.operands))
    if flushes_denormals:
        for instruction in filter(_flushes, module.instructions):
            _flush_around(instruction, bodies)
    for instruction in module.instructions:
        if instruction.op in (Op.FPTOSI, Op.FPTOUI) and instruction.type.kind == TypeKind.INTEGER:
            body = Body(instruction.type, [instruction.operand(0).type])
            body.gives(to_integer(body, "%0", instruction.op == Op.FPTOSI))
            bodies.replace(instruction, instruction.operands, body)
        elif ordered := _ORDERED.get(instruction.called_name.removeprefix("llvm.").partition(".")[0]):
            body = Body.like(instruction)
            body.gives(body.intrinsic(ordered, body.result, "%0", "%1"))
            bodies.replace(instruction, instruction.arguments, body)


def _flushes(instruction: Value) -> bool:
    is_arithmetic = instruction.op in (*_BINARY, Op.FNEG, Op.FCMP, Op.FPEXT, Op.FPTRUNC)
    return is_arithmetic or instruction.called_name.startswith(_FLUSHING_CALLS)


def _is_single(of: Type) -> bool:
    return (of.element if of.kind == TypeKind.VECTOR else of).kind == TypeKind.FLOAT


def _flush_around(instruction: Value, bodies: Bodies) -> None:
    def flush(value: Value, before: Value) -> Value:
        body = Body(value.type, [value.type])
        body.gives(flushed(body, body.result, "%0"))
        return bodies.call(body, value.type, [value], before)

    for index, operand in enumerate(instruction.operands):
        if _is_single(operand.type):
            instruction.set_operand(index, flush(operand, instruction))
    if _is_single(instruction.type):
        result = flush(instruction, Value(llvm().GetNextInstruction(instruction.ref)))
        instruction.replace_with(result)
        result.set_operand(0, instruction)
