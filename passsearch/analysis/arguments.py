"""The values in a kernel that come straight from its arguments, where a guard can see them."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from passsearch.formats.guard import Slot
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import CONSTANT_SPACE, Type, TypeKind
from passsearch.llvm.values import Kind, Op, Value

# Marks the loads from a functor that its variant compares with what the guard saw.
AS_ARGUMENT = "passsearch.argument"


class Offset(NamedTuple):
    """A constant number of bytes, plus indices with their scales."""

    constant: int
    terms: tuple[tuple[Value, int], ...]

    @property
    def stride(self) -> int:
        return math.gcd(*(scale for _, scale in self.terms))


def gep_offset(module: Module, gep: Value) -> Offset:
    current = Type(llvm().GetGEPSourceElementType(gep.ref))
    constant, terms = 0, []
    for position, index in enumerate(gep.operands[1:]):
        if position and current.kind == TypeKind.STRUCT:
            constant += module.member_offset(current, index.integer or 0)
            current = current.members[index.integer or 0]
            continue
        current = current.element if position else current
        if index.integer is None:
            terms.append((index, module.size_of(current)))
        else:
            constant += index.integer * module.size_of(current)
    return Offset(constant, tuple(terms))


def fixed_loads(module: Module, struct: Value) -> Iterator[tuple[Value, int]]:
    """With their offsets."""
    pending = [(struct, 0)]
    while pending:
        pointer, place = pending.pop()
        for user in pointer.users:
            if user.op == Op.LOAD:
                yield user, place
            elif user.op == Op.GEP and not (offset := gep_offset(module, user)).terms:
                pending.append((user, place + offset.constant))
            elif user.op == Op.ADDRSPACECAST and struct.kind == Kind.VARIABLE:
                pending.append((user, place))


def argument_values(module: Module, kernel: Value) -> dict[Value, Slot]:
    """Plain parameters, and loads from fixed places in struct parameters. An exposed functor comes after them."""
    slots: dict[Value, Slot] = {}
    parameters = kernel.parameters
    for index, parameter in enumerate(parameters):
        if kernel.has_attribute("byval", index + 1):
            slots |= {load: (index, place) for load, place in fixed_loads(module, parameter)}
        else:
            slots[parameter] = (index, 0)
    for variable in module.variables:
        loads = fixed_loads(module, variable) if variable.type.address_space == CONSTANT_SPACE else ()
        slots |= {load: (len(parameters), place) for load, place in loads if load.has_metadata(AS_ARGUMENT)}
    return slots


def member_slot(module: Module, arguments: Mapping[Value, Slot], value: Value) -> Slot | None:
    """Of an argument, or of a member of one that was loaded whole."""
    if value.op != Op.EXTRACTVALUE:
        return arguments.get(value)
    if not (slot := member_slot(module, arguments, value.operand(0))):
        return None
    of, offset = value.operand(0).type, slot[1]
    for index in value.member_path:
        is_struct = of.kind == TypeKind.STRUCT
        offset += module.member_offset(of, index) if is_struct else index * module.size_of(of.element)
        of = of.members[index] if is_struct else of.element
    return slot[0], offset
