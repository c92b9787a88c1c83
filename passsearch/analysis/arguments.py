"""The values in a kernel that come straight from its arguments, where a guard can see them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from passsearch.formats.guard import Slot
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Op, Value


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


def argument_values(module: Module, kernel: Value) -> dict[Value, Slot]:
    """Plain parameters, and loads from fixed places in struct parameters."""
    slots: dict[Value, Slot] = {}
    for index, parameter in enumerate(kernel.parameters):
        if not kernel.has_attribute("byval", index + 1):
            slots[parameter] = (index, 0)
            continue
        pending = [(parameter, 0)]
        while pending:
            pointer, place = pending.pop()
            for user in pointer.users:
                if user.op == Op.LOAD:
                    slots[user] = (index, place)
                elif user.op == Op.GEP and not (offset := gep_offset(module, user)).terms:
                    pending.append((user, place + offset.constant))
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
