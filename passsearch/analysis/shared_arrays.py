"""A kernel's shared arrays, with every access to each, or the reason why those cannot all be found."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from passsearch.llvm.module import Module
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Kind, Op, Value
from passsearch.nvidia.names import stable_name

CASTS = (Op.ADDRSPACECAST, Op.BITCAST, Op.FREEZE)
_MERGING = (Op.PHI, Op.SELECT)
_COPIES = ("llvm.memcpy", "llvm.memmove", "llvm.memset")
_HARMLESS = ("llvm.lifetime", "llvm.nvvm.isspacep")
_MAX_COPY_BYTES = 256
_COPIED_WORD = 4
_ESCAPES = "its address escapes"
_TENSOR_CORE = re.compile(r"mma|(?:ld|st)matrix|tcgen05")
_BULK_COPY = re.compile(r"cp\.(?:reduce\.)?async|mbarrier")


class SharedAccess(NamedTuple):
    instruction: Value
    # Which of its operands is the address.
    operand: int
    writes: bool
    width: int
    alignment: int
    # The bytes of the widest part that must stay together.
    scalar: int
    is_divisible: bool

    @property
    def pointer(self) -> Value:
        return self.instruction.operand(self.operand)


@dataclass
class SharedArray:
    variable: Value
    name: str
    shape: tuple[int, ...]
    element: int
    accesses: list[SharedAccess] = field(default_factory=list)
    obstacle: str = ""


def shared_arrays(module: Module) -> list[SharedArray]:
    return [_follow(module, variable) for variable in module.shared_variables]


def accesses_of(module: Module, instruction: Value) -> list[SharedAccess]:
    """Of any memory. Empty for an instruction whose accesses have no small, fixed size."""
    op = instruction.op
    if op in (Op.LOAD, Op.STORE, Op.ATOMICRMW, Op.CMPXCHG):
        moved = {Op.LOAD: instruction, Op.STORE: instruction.operand(0)}.get(Op(op)) or instruction.operand(1)
        width, is_plain = module.stored_size(moved.type), instruction.is_plain_access
        scalar = _widest_scalar(module, moved.type) if is_plain else width
        alignment = instruction.alignment
        return [SharedAccess(instruction, int(op == Op.STORE), op != Op.LOAD, width, alignment, scalar, is_plain)]
    if not instruction.called_name.startswith(_COPIES):
        return []
    length, is_volatile = instruction.operand(2).integer, instruction.operand(3).integer
    if is_volatile or not length or not 0 < length <= _MAX_COPY_BYTES:
        return []
    found = []
    for operand in (0,) if instruction.called_name.startswith("llvm.memset") else (1, 0):
        alignment = instruction.argument_alignment(operand)
        found.append(
            SharedAccess(instruction, operand, not operand, length, alignment, min(alignment, _COPIED_WORD), True)
        )
    return found


def _widest_scalar(module: Module, of: Type) -> int:
    if of.kind == TypeKind.STRUCT:
        return max((_widest_scalar(module, member) for member in of.members), default=1)
    return _widest_scalar(module, of.element) if of.kind in (TypeKind.ARRAY, TypeKind.VECTOR) else module.size_of(of)


def _follow(module: Module, variable: Value) -> SharedArray:
    shape, element = [], variable.value_type
    while element.kind == TypeKind.ARRAY:
        shape.append(element.length)
        element = element.element
    name = re.search(r"\w{0,80}$", stable_name(variable.name), re.ASCII)
    array = SharedArray(variable, (name and name[0]) or "shared", tuple(shape), module.size_of(element))
    if variable.is_declaration or 0 in shape:
        array.obstacle = "its size is set at the launch"
        return array
    derived, seen = [variable], {variable}
    for pointer in derived:
        for user in dict.fromkeys(pointer.users):
            if user.op in (Op.GEP, *CASTS, *_MERGING) and user.type.kind == TypeKind.POINTER:
                derived += [user] * (user not in seen)
                seen.add(user)
            elif user.op != Op.ICMP and not user.called_name.startswith(_HARMLESS):
                own = [access for access in accesses_of(module, user) if access.pointer == pointer]
                array.accesses += own
                if user.kind != Kind.INSTRUCTION or len(own) < user.operands.count(pointer):
                    array.obstacle = _escape(user) if array.obstacle in ("", _ESCAPES) else array.obstacle
    merged = (value.operands[value.op == Op.SELECT :] for value in derived if value.op in _MERGING)
    if any(source not in seen and source.kind not in (Kind.UNDEFINED, Kind.POISON) for m in merged for source in m):
        array.obstacle = array.obstacle or "one pointer can point to it or to other memory"
    return array


def _escape(user: Value) -> str:
    """An address usually reaches assembly as an integer, so the arithmetic on it is followed."""
    reached, seen = [user], {user}
    for value in reached:
        if value.op == Op.CALL:
            text = value.assembly or value.called_name
            is_instruction = value.assembly is not None or text.startswith("llvm.")
            if is_instruction and _TENSOR_CORE.search(text):
                return "its address reaches a tensor-core instruction"
            if is_instruction and _BULK_COPY.search(text):
                return "its address reaches a bulk or asynchronous copy"
            if value.assembly is not None:
                return "its address reaches inline assembly"
            if value == user and text.startswith(_COPIES):
                return "it is copied or filled in one piece"
        elif value.op != Op.LOAD:
            reached += [following for following in value.users if following not in seen]
            seen.update(value.users)
    return _ESCAPES
