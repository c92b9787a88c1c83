"""Traces each memory access of a kernel back to the pointer it starts from."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from passsearch.analysis.arguments import argument_values, gep_offset
from passsearch.analysis.effects import MARKERS, REPORTING, STAND_IN
from passsearch.analysis.ranges import BOUNDED_REGISTERS, Ranges, whole_range
from passsearch.formats.guard import SMALL_LIMIT, Slot
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import CONSTANT_SPACE, GLOBAL_SPACE, Type, TypeKind
from passsearch.llvm.values import Kind, Op, Value


class Elsewhere(Enum):
    PRIVATE = "local, shared or parameter memory, or a literal"
    UNKNOWN = "a pointer that was loaded or computed"


# An argument, a module variable's name, or neither.
Root = Slot | str | Elsewhere

_DERIVING = (Op.GEP, Op.ADDRSPACECAST, Op.BITCAST, Op.FREEZE, Op.PHI, Op.SELECT)
_ELEMENTS: dict[int, str] = {
    TypeKind.HALF: "f16",
    TypeKind.BFLOAT: "bf16",
    TypeKind.FLOAT: "f32",
    TypeKind.DOUBLE: "f64",
    TypeKind.POINTER: "pointer",
}
_ASSEMBLY_ACCESS = re.compile(r"\b(ld|st|atom|red|wmma\.load|wmma\.store)\b[\w.:]*?(?:\.(f16|f32|f64)(?:x2)?\b|\s)")
_ASSEMBLY_MEMORY = re.compile(r"\[|\b(?:membar|fence|call)\b")
_MAX_LEAVES = 256


class Place(NamedTuple):
    """Offsets of the form `start + k * stride`. Forward ones are `least` or more."""

    start: int = 0
    stride: int = 0
    is_forward: bool = True
    least: int = 0

    def merge(self, other: "Place") -> "Place":
        stride = math.gcd(self.stride, other.stride, self.start - other.start)
        start, is_forward = self.start % stride if stride else self.start, self.is_forward and other.is_forward
        return Place(start, stride, is_forward, min(self.least, other.least))


class Element(NamedTuple):
    offset: int
    size: int
    kind: str


@dataclass(frozen=True)
class Access:
    instruction: Value
    roots: dict[Root, Place]
    writes: bool
    elements: tuple[Element, ...]
    # Which of the instruction's is the pointer, if one is known to be.
    operand: int | None = None

    @property
    def slots(self) -> list[Slot]:
        return [root for root in self.roots if isinstance(root, tuple)]

    @property
    def is_traced(self) -> bool:
        return bool(self.roots) and len(self.slots) == len(self.roots)

    @property
    def is_private(self) -> bool:
        return set(self.roots) == {Elsewhere.PRIVATE}


class Trace:
    def __init__(self, module: Module, kernel: Value) -> None:
        self.module, self.kernel = module, kernel
        self.arguments = argument_values(module, kernel)
        instructions = module.instructions
        self._offsets = {value: gep_offset(module, value) for value in instructions if value.op == Op.GEP}
        indices = (index for offset in self._offsets.values() for index, _ in offset.terms)
        small = {value: (0, min(SMALL_LIMIT, whole_range(value)[1])) for value in self.arguments}
        self.ranges = Ranges(indices, small, BOUNDED_REGISTERS)
        self._structs = {p for index, p in enumerate(kernel.parameters) if kernel.has_attribute("byval", index + 1)}
        self._derived: dict[Value, dict[Root, Place]] = {
            value: {} for value in instructions if value.op in _DERIVING and value.type.kind == TypeKind.POINTER
        }
        self._solve()
        self.accesses = [access for value in instructions for access in self._accesses(value)]

    def _solve(self) -> None:
        pending = deque(self._derived)
        while pending:
            value = pending.popleft()
            roots = dict(self._derived[value])
            for root, place in self._derive(value):
                roots[root] = roots.get(root, place).merge(place)
            if roots != self._derived[value]:
                self._derived[value] = roots
                pending.extend(user for user in value.users if user in self._derived)

    def _derive(self, value: Value) -> Iterator[tuple[Root, Place]]:
        if value.op != Op.GEP:
            for source in value.operands[1:] if value.op == Op.SELECT else value.operands:
                yield from self.roots(source).items()
            return
        offset = self._offsets.get(value) or gep_offset(self.module, value)
        least = offset.constant + sum(self.ranges[index][0] * scale for index, scale in offset.terms)
        for root, place in self.roots(value.operand(0)).items():
            stride = math.gcd(place.stride, offset.stride)
            is_forward = place.is_forward and least >= 0
            yield root, Place(place.start + offset.constant, stride, is_forward, is_forward * (place.least + least))

    def roots(self, pointer: Value) -> dict[Root, Place]:
        if pointer in self._derived:
            return self._derived[pointer]
        if pointer in self.arguments:
            return {self.arguments[pointer]: Place()}
        if pointer.kind in (Kind.NULL, Kind.UNDEFINED, Kind.POISON):
            return {}
        if pointer.kind == Kind.EXPRESSION and pointer.op in _DERIVING:
            return dict(self._derive(pointer))
        if pointer.kind == Kind.VARIABLE:
            is_state = pointer.is_declaration and pointer.type.address_space in (GLOBAL_SPACE, CONSTANT_SPACE)
            return {pointer.name if is_state else Elsewhere.PRIVATE: Place()}
        is_private = pointer.op == Op.ALLOCA or pointer in self._structs
        return {Elsewhere.PRIVATE if is_private else Elsewhere.UNKNOWN: Place()}

    def _accesses(self, value: Value) -> Iterator[Access]:
        def through(operand: int, writes: bool, elements: tuple[Element, ...] = ()) -> Access:
            return Access(value, self.roots(value.operand(operand)), writes, elements, operand)

        op = value.op
        if op == Op.LOAD:
            yield through(0, False, self._elements(value.type))
        elif op == Op.STORE:
            yield through(1, True, self._elements(value.operand(0).type))
        elif op in (Op.ATOMICRMW, Op.CMPXCHG):
            yield through(0, True, self._elements(value.operand(1).type))
        elif value.called_name.startswith(("llvm.memcpy", "llvm.memmove")):
            yield through(0, True)
            yield through(1, False)
        elif value.called_name.startswith("llvm.memset"):
            yield through(0, True)
        elif op == Op.CALL and self._may_touch_memory(value):
            assembly = value.assembly or ""
            known = _ASSEMBLY_ACCESS.search(assembly) if assembly.count("[") == 1 else None
            writes = not (known and known[1] in ("ld", "wmma.load"))
            elements = (Element(0, int(known[2][1:]) // 8, known[2]),) if known and known[2] else ()
            pointers = [n for n, argument in enumerate(value.arguments) if argument.type.kind == TypeKind.POINTER]
            if known and len(pointers) == 1:
                yield through(pointers[0], writes, elements)
            else:
                yield Access(value, {Elsewhere.UNKNOWN: Place()}, writes, elements)

    @staticmethod
    def _may_touch_memory(call: Value) -> bool:
        """The accesses of a function in the module are traced where they stand."""
        if call.assembly is not None:
            return bool(_ASSEMBLY_MEMORY.search(call.assembly))
        if call.callee.kind != Kind.FUNCTION:
            return True
        if not llvm().GetIntrinsicID(call.callee.ref):
            is_known = call.called_name in REPORTING or call.called_name.startswith(STAND_IN)
            return call.callee.is_declaration and not is_known
        is_marker = call.called_name.startswith(MARKERS)
        return not is_marker and any(argument.type.kind == TypeKind.POINTER for argument in call.arguments)

    def _elements(self, of: Type, offset: int = 0) -> tuple[Element, ...]:
        module = self.module
        if of.kind == TypeKind.STRUCT:
            members = [(member, module.member_offset(of, index)) for index, member in enumerate(of.members)]
        elif of.kind in (TypeKind.ARRAY, TypeKind.VECTOR) and of.length <= _MAX_LEAVES:
            members = [(of.element, index * module.size_of(of.element)) for index in range(of.length)]
        else:
            return (Element(offset, module.size_of(of), _ELEMENTS.get(of.kind, "integer")),)
        return tuple(leaf for member, place in members for leaf in self._elements(member, offset + place))
