"""Tells LLVM the values that the guard checks: integer arguments, alignment and the launch's size."""

from collections.abc import Sequence

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import ALIGNMENT, Argument, FixedInteger, IntegerArgument, IntegerRange
from passsearch.ir.accesses import Trace
from passsearch.ir.arguments import argument_values
from passsearch.ir.geometry import AXES, free_axes
from passsearch.ir.llvm.c_api import llvm
from passsearch.ir.llvm.module import Builder, Module
from passsearch.ir.llvm.types import Type, TypeKind
from passsearch.ir.llvm.values import Op, Value, metadata
from passsearch.ir.ranges import REGISTER


def _values_of(module: Module, kernel: Value, argument: IntegerArgument) -> list[Value]:
    values = [
        value
        for value, slot in argument_values(module, kernel).items()
        if slot == argument.slot and value.type.kind == TypeKind.INTEGER and module.size_of(value.type) == argument.size
    ]
    if not values:
        raise DeclinedError(f"parameter {argument.parameter} has no {argument.size}-byte integer at {argument.offset}")
    return values


def apply_scalars(module: Module, kernel: Value, scalars: Sequence[FixedInteger]) -> None:
    for scalar in scalars:
        for value in _values_of(module, kernel, scalar):
            value.replace_with(Value.constant(value.type, scalar.value))


def apply_ranges(module: Module, kernel: Value, ranges: Sequence[IntegerRange]) -> None:
    for known in ranges:
        # A bool is one bit wide, and has no use for a range.
        for value in (value for value in _values_of(module, kernel, known) if value.type.bits == 8 * known.size):
            following = Value(llvm().GetNextInstruction(value.ref)) if value.op else kernel.instructions[0]
            users, builder = value.users, Builder(module, following)
            # Clearing bits that are zero anyway is the plainest way to tell LLVM about them.
            masked = builder.binary(Op.AND, value, Value.constant(value.type, -known.multiple))
            for user in users:
                user.replace_operand(value, masked)
            builder.assume_at_most(Value.constant(value.type, known.least), masked)
            builder.assume_at_most(masked, Value.constant(value.type, known.greatest))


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


def apply_extents(module: Module, index: str, extents: Dim3) -> None:
    """`index` is `tid` for the block, and `ctaid` for the grid."""
    for axis, extent in zip(AXES, extents, strict=True):
        for call in module.calls_to(f"{REGISTER}n{index}.{axis}"):
            call.erase(Value.constant(call.type, extent))
        for call in module.calls_to(f"{REGISTER}{index}.{axis}"):
            if extent == 1:
                call.erase(Value.constant(call.type, 0))
            else:
                call.set_metadata("range", metadata([Value.constant(call.type, bound) for bound in (0, extent)]))
