"""Makes each block do the work of several, one after another."""

import itertools

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.ir.geometry import AXES, free_axes
from passsearch.ir.llvm.c_api import llvm
from passsearch.ir.llvm.module import Builder, Module
from passsearch.ir.llvm.types import Type
from passsearch.ir.llvm.values import Linkage, Op, Value
from passsearch.ir.ranges import REGISTER


def check_coarsening(module: Module, factors: Dim3) -> None:
    free = free_axes(module)
    for axis, factor in zip(AXES, factors, strict=True):
        if factor > 1 and axis not in free:
            raise DeclinedError(f"coarsening along {axis} could change what the kernel computes")


def coarsen(module: Module, kernel: Value, factors: Dim3) -> None:
    """Block b of the smaller grid runs the original's blocks `b * factor` up to `(b + 1) * factor`."""
    index_type = Type.integer(32)
    axes = [(axis, factor) for axis, factor in zip(AXES, factors, strict=True) if factor > 1]
    body = _outline(module, kernel, [index_type] * len(axes))
    own_blocks = set(body.blocks)
    for (axis, factor), index in zip(axes, body.parameters[len(kernel.parameters) :], strict=True):
        indices, counts = (module.calls_to(f"{REGISTER}{name}.{axis}") for name in ("ctaid", "nctaid"))
        if any(call.block not in own_blocks for call in (*indices, *counts)):
            raise DeclinedError("a function that is not inlined reads the block's index")
        for call in indices:
            call.erase(index)
        for call in counts:
            builder = Builder(module, call)
            count = builder.call(call.called_name, index_type, [])
            call.erase(builder.binary(Op.MUL, count, Value.constant(index_type, factor)))
    builder = Builder(module, kernel.instructions[-1])
    firsts = [
        builder.binary(
            Op.MUL, builder.call(f"{REGISTER}ctaid.{axis}", index_type, []), Value.constant(index_type, factor)
        )
        for axis, factor in axes
    ]
    for steps in itertools.product(*(range(factor) for _, factor in axes)):
        places = [builder.binary(Op.ADD, f, Value.constant(index_type, s)) for f, s in zip(firsts, steps, strict=True)]
        builder.call(body.name, Type.void(), [*kernel.parameters, *places])
    module.run("always-inline,globaldce")


def _outline(module: Module, kernel: Value, extra: list[Type]) -> Value:
    """Moves the kernel's code into a function with more parameters, and leaves the kernel empty."""
    body = module.declare("passsearch.block", Type.void(), [*(value.type for value in kernel.parameters), *extra])
    body.take_blocks_of(kernel)
    for old, new in zip(kernel.parameters, body.parameters, strict=False):
        old.replace_with(new)
    body.set_linkage(Linkage.INTERNAL)
    body.add_attribute("alwaysinline")
    body.add_attribute("denormal-fp-math", "dynamic")
    builder = llvm().CreateBuilderInContext(llvm().context)
    llvm().PositionBuilderAtEnd(builder, llvm().AppendBasicBlockInContext(llvm().context, kernel.ref, b""))
    llvm().BuildRetVoid(builder)
    return body
