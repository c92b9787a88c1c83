"""LLVM types."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from passsearch.llvm.c_api import llvm, pointers

GLOBAL_SPACE, SHARED_SPACE, CONSTANT_SPACE = 1, 3, 4


class TypeKind(IntEnum):
    VOID = 0
    HALF = 1
    FLOAT = 2
    DOUBLE = 3
    INTEGER = 8
    STRUCT = 10
    ARRAY = 11
    POINTER = 12
    VECTOR = 13
    BFLOAT = 18


FLOATS = (TypeKind.FLOAT, TypeKind.DOUBLE)


class Type(NamedTuple):
    ref: int

    @staticmethod
    def integer(bits: int) -> "Type":
        return Type(llvm().IntTypeInContext(llvm().context, bits))

    @staticmethod
    def pointer(space: int = 0) -> "Type":
        return Type(llvm().PointerTypeInContext(llvm().context, space))

    @staticmethod
    def void() -> "Type":
        return Type(llvm().VoidTypeInContext(llvm().context))

    @staticmethod
    def byte_array(size: int) -> "Type":
        return Type.integer(8).array_of(size)

    def array_of(self, length: int) -> "Type":
        return Type(llvm().ArrayType2(self.ref, length))

    def vector_of(self, length: int) -> "Type":
        return Type(llvm().VectorType(self.ref, length))

    def function_of(self, parameters: Sequence["Type"]) -> "Type":
        return Type(llvm().FunctionType(self.ref, pointers([p.ref for p in parameters]), len(parameters), 0))

    def __str__(self) -> str:
        return str(llvm().PrintTypeToString(self.ref).decode())

    @property
    def kind(self) -> int:
        return int(llvm().GetTypeKind(self.ref))

    @property
    def bits(self) -> int:
        return int(llvm().GetIntTypeWidth(self.ref))

    @property
    def address_space(self) -> int:
        return int(llvm().GetPointerAddressSpace(self.ref))

    @property
    def element(self) -> "Type":
        return Type(llvm().GetElementType(self.ref))

    @property
    def length(self) -> int:
        count = llvm().GetVectorSize if self.kind == TypeKind.VECTOR else llvm().GetArrayLength2
        return int(count(self.ref))

    @property
    def members(self) -> list["Type"]:
        count = llvm().CountStructElementTypes(self.ref)
        return [Type(llvm().StructGetTypeAtIndex(self.ref, index)) for index in range(count)]
