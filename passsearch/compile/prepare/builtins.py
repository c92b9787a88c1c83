"""Gives each builtin that a module calls a definition."""

import re

from passsearch.formats.capture import Arithmetic, capability
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Kind, Op, Value
from passsearch.nvidia.builtins.atomics import atomic_body
from passsearch.nvidia.builtins.c_library import C_BODIES, DECLARATIONS
from passsearch.nvidia.builtins.clusters import cluster_body
from passsearch.nvidia.builtins.libdevice import libdevice_names
from passsearch.nvidia.builtins.packed import packed_body
from passsearch.nvidia.builtins.textures import texture_body
from passsearch.nvidia.builtins.threads import thread_body
from passsearch.nvidia.builtins.wmma import wmma_body
from passsearch.nvidia.ptx import RUNTIME_FUNCTIONS

# What ptxas makes of div.full. Its last product may then fuse.
_FULL_RANGE_DIVISION = """
define linkonce_odr float @passsearch.divide(float %a, float %b) alwaysinline "denormal-fp-math"="dynamic" {
  %size = call float @llvm.fabs.f32(float %b)
  %is_tiny = fcmp olt float %size, 0x3810000000000000
  %is_huge = fcmp ogt float %size, 0x47D0000000000000
  %unless_huge = select i1 %is_tiny, float 16777216.0, float 1.0
  %scale = select i1 %is_huge, float 0.25, float %unless_huge
  %scaled_a = fmul float %a, %scale
  %scaled_b = fmul float %b, %scale
  %reciprocal = call float @llvm.nvvm.rcp.approx.ftz.f(float %scaled_b)
  %quotient = fmul float %scaled_a, %reciprocal
  ret float %quotient
}"""


def define_builtins(module: Module, libdevice: bytes | None, arithmetic: Arithmetic) -> None:
    library = Module(libdevice, module.target) if libdevice else None
    bodies: dict[tuple[str, str], str] = {}
    for function in module.functions:
        if not function.is_declaration or llvm().GetIntrinsicID(function.ref):
            continue
        if not (library and _bind_to_libdevice(module, function, library, arithmetic.fast_math)):
            for call in module.calls_to(function.name):
                _bind_to_body(module, function, call, bodies)
    definitions = [head.replace("@", f"@{name}") + f" {{\n{body}\n}}" for (head, body), name in bodies.items()]
    prelude = [*DECLARATIONS, *_struct_types(definitions)]
    module.link(Module("\n".join([*prelude, *definitions]).encode(), module.target))
    if library:
        module.link(library)


def unresolved(module: Module) -> list[str]:
    """Functions that are called, and that neither the module, LLVM nor the driver defines."""
    declared = (f for f in module.functions if f.is_declaration and f.users and not llvm().GetIntrinsicID(f.ref))
    return sorted({function.name for function in declared} - RUNTIME_FUNCTIONS)


def _bind_to_libdevice(module: Module, builtin: Value, library: Module, fast_math: bool) -> bool:
    for name in libdevice_names(builtin.name, fast_math):
        defined = library.function(name)
        if defined and defined.value_type == builtin.value_type:
            if name != builtin.name:
                builtin.replace_with(module.function(name) or _declare_like(module, name, builtin))
            return True
    return False


def _bind_to_body(module: Module, builtin: Value, call: Value, bodies: dict[tuple[str, str], str]) -> None:
    result, parameters = str(call.type), [str(argument.type) for argument in call.arguments]
    result = result.partition(" = ")[0]
    parameters = [parameter.partition(" = ")[0] for parameter in parameters]
    constants = [argument.integer for argument in call.arguments]
    body = (
        atomic_body(builtin.name, result)
        or thread_body(builtin.name, constants)
        or cluster_body(builtin.name, constants)
        or packed_body(builtin.name)
        or texture_body(builtin.name, parameters)
        or C_BODIES.get(builtin.name)
        or wmma_body(builtin.name, result, parameters, constants)
    )
    if body:
        head = f"define {result} @({', '.join(parameters)}) convergent"
        name = bodies.setdefault((head, body), f"passsearch.builtin.{len(bodies)}")
        call.set_operand(len(parameters), module.function(name) or _declare_like(module, name, builtin))


def _declare_like(module: Module, name: str, function: Value) -> Value:
    return Value(llvm().AddFunction(module.ref, name.encode(), function.value_type.ref))


def _struct_types(definitions: list[str]) -> list[str]:
    """The vector atomics take CUDA's float2 and float4."""
    used = {match[0]: int(match[1]) for text in definitions for match in re.finditer(r"%struct\.float(\d)", text)}
    return [f"{name} = type {{{', '.join(['float'] * lanes)}}}" for name, lanes in used.items()]


def fold_reflection(module: Module, arithmetic: Arithmetic) -> None:
    """libdevice asks for the build's flags through __nvvm_reflect."""
    answers = {
        "__CUDA_FTZ": arithmetic.flush_denormals,
        "__CUDA_PREC_SQRT": arithmetic.precise_square_root,
        "__CUDA_PREC_DIV": arithmetic.precise_division,
        "__CUDA_ARCH": 10 * capability(module.target.arch),
    }
    for call in module.calls_to("__nvvm_reflect") + module.calls_to("llvm.nvvm.reflect"):
        question = call.operand(0)
        while question.kind == Kind.EXPRESSION:
            question = question.operand(0)
        text = llvm().PrintValueToString(llvm().GetInitializer(question.ref)).decode()
        answer = next((int(value) for name, value in answers.items() if f'"{name}\\00"' in text), 0)
        call.erase(Value.constant(call.type, answer))


def lower_division(module: Module, arithmetic: Arithmetic) -> None:
    """LLVM always divides exactly, so imprecise single-precision division is spelled out as nvcc's."""
    if arithmetic.precise_division:
        return
    flush = ".ftz" if arithmetic.flush_denormals else ""
    for division in module.instructions:
        is_approximate = division.called_name == "llvm.nvvm.div.approx.ftz.f"
        if not (is_approximate or (division.op == Op.FDIV and division.type.kind == TypeKind.FLOAT)):
            continue
        builder, kind = Builder(module, division), division.type
        numerator, denominator = division.operands[:2]
        if numerator.number == 1 and denominator.called_name == f"llvm.nvvm.sqrt.approx{flush}.f":
            division.erase(builder.call(f"llvm.nvvm.rsqrt.approx{flush}.f", kind, denominator.arguments))
        elif is_approximate or (arithmetic.fast_math and flush):
            # ptxas turns div.approx into this pair, and may then fuse the product.
            reciprocal = builder.call("llvm.nvvm.rcp.approx.ftz.f", kind, [denominator])
            division.erase(builder.binary(Op.FMUL, numerator, reciprocal))
        else:
            division.erase(builder.call("passsearch.divide", kind, [numerator, denominator]))
    if module.function("passsearch.divide"):
        module.link(Module(_FULL_RANGE_DIVISION.encode(), module.target))
