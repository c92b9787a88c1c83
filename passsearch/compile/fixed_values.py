"""Tells LLVM the values that the guard checks: integer arguments, alignment and the block's size."""

from collections.abc import Sequence

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import ALIGNMENT, Argument, FixedInteger
from passsearch.ir.accesses import Trace
from passsearch.ir.arguments import argument_values
from passsearch.ir.geometry import AXES, free_axes
from passsearch.ir.llvm.module import Module
from passsearch.ir.llvm.types import Type, TypeKind
from passsearch.ir.llvm.values import Op, Value, metadata
from passsearch.ir.ranges import REGISTER


def apply_scalars(module: Module, kernel: Value, scalars: Sequence[FixedInteger]) -> None:
    integers = {v: slot for v, slot in argument_values(module, kernel).items() if v.type.kind == TypeKind.INTEGER}
    for scalar in scalars:
        values = [v for v, slot in integers.items() if slot == scalar.slot and module.size_of(v.type) == scalar.size]
        if not values:
            raise DeclinedError(f"parameter {scalar.parameter} has no {scalar.size}-byte integer at {scalar.offset}")
        for value in values:
            value.replace_with(Value.constant(value.type, scalar.value))


def apply_alignment(module: Module, kernel: Value) -> tuple[Argument, ...]:
    """Returns the pointers that the guard must check."""
    trace = Trace(module, kernel)
    slots = {slot for access in trace.accesses for slot in access.slots}
    for value, slot in trace.arguments.items():
        if slot not in slots or value.type.kind != TypeKind.POINTER:
            continue
        if value.op == Op.LOAD:
            value.set_metadata("align", metadata([Value.constant(Type.integer(64), ALIGNMENT)]))
        else:
            kernel.add_attribute("align", ALIGNMENT, slot[0] + 1)
    return tuple(Argument(parameter=parameter, offset=offset) for parameter, offset in sorted(slots))


def check_reshape(module: Module, block: Dim3, reshape: Dim3) -> None:
    free = free_axes(module)
    for axis, old, new in zip(AXES, block, reshape, strict=True):
        if old != new and axis not in free:
            raise DeclinedError(f"a new block size along {axis} could change what the kernel computes")


def apply_block(module: Module, block: Dim3) -> None:
    for axis, extent in zip(AXES, block, strict=True):
        for call in module.calls_to(f"{REGISTER}ntid.{axis}"):
            call.erase(Value.constant(call.type, extent))
        for call in module.calls_to(f"{REGISTER}tid.{axis}"):
            if extent == 1:
                call.erase(Value.constant(call.type, 0))
            else:
                call.set_metadata("range", metadata([Value.constant(call.type, bound) for bound in (0, extent)]))
