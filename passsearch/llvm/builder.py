"""Makes instructions."""

from collections.abc import Sequence
from typing import Self

from passsearch.llvm.c_api import llvm, pointers
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Value

_SIGNED_AT_MOST = 41


class Builder:
    """Inserts instructions before a given one."""

    def __init__(self, module: Module, before: Value) -> None:
        self.module = module
        self.ref = llvm().CreateBuilderInContext(llvm().context)
        llvm().PositionBuilderBefore(self.ref, before.ref)

    @classmethod
    def after(cls, module: Module, instruction: Value) -> Self:
        """Phis stay together."""
        following = Value(llvm().GetNextInstruction(instruction.ref))
        while following.op == Op.PHI:
            following = Value(llvm().GetNextInstruction(following.ref))
        return cls(module, following)

    def binary(self, op: int, left: Value, right: Value) -> Value:
        return Value(llvm().BuildBinOp(self.ref, op, left.ref, right.ref, b""))

    def assume_at_most(self, left: Value, right: Value) -> None:
        """For signed integers."""
        holds = Value(llvm().BuildICmp(self.ref, _SIGNED_AT_MOST, left.ref, right.ref, b""))
        self.call("llvm.assume", Type.void(), [holds])

    def negate(self, value: Value) -> Value:
        return Value(llvm().BuildFNeg(self.ref, value.ref, b""))

    def call(self, name: str, result: Type, arguments: Sequence[Value]) -> Value:
        callee = self.module.declare(name, result, [argument.type for argument in arguments])
        refs = pointers([argument.ref for argument in arguments])
        return Value(llvm().BuildCall2(self.ref, callee.value_type.ref, callee.ref, refs, len(arguments), b""))

    def assembly(self, text: str, constraints: str, argument: Value) -> Value:
        """Inline PTX with no side effect, from one value to another of its type."""
        signature = argument.type.function_of([argument.type]).ref
        code = llvm().GetInlineAsm(
            signature, text.encode(), len(text), constraints.encode(), len(constraints), 0, 0, 0, 0
        )
        call = Value(llvm().BuildCall2(self.ref, signature, code, pointers([argument.ref]), 1, b""))
        call.add_attribute("nounwind")
        call.add_attribute("memory", 0)
        return call

    def load(self, of: Type, pointer: Value, alignment: int) -> Value:
        loaded = Value(llvm().BuildLoad2(self.ref, of.ref, pointer.ref, b""))
        llvm().SetAlignment(loaded.ref, alignment)
        return loaded

    def store(self, value: Value, pointer: Value, alignment: int) -> None:
        llvm().SetAlignment(llvm().BuildStore(self.ref, value.ref, pointer.ref), alignment)

    def advance(self, pointer: Value, bytes_: Value) -> Value:
        indices = pointers([bytes_.ref])
        return Value(llvm().BuildInBoundsGEP2(self.ref, Type.integer(8).ref, pointer.ref, indices, 1, b""))

    def resize(self, signed: Value, to: Type) -> Value:
        return Value(llvm().BuildIntCast2(self.ref, signed.ref, to.ref, 1, b""))

    def select(self, condition: Value, *sides: Value) -> Value:
        return Value(llvm().BuildSelect(self.ref, condition.ref, *(side.ref for side in sides), b""))

    def phi(self, of: Type) -> Value:
        return Value(llvm().BuildPhi(self.ref, of.ref, b""))

    def allocate(self, size: int, alignment: int) -> Value:
        local = Value(llvm().BuildAlloca(self.ref, Type.byte_array(size).ref, b""))
        llvm().SetAlignment(local.ref, alignment)
        return local

    def copy(self, destination: Value, source: Value, size: int, alignment: int) -> None:
        length = Value.constant(Type.integer(64), size)
        llvm().BuildMemCpy(self.ref, destination.ref, alignment, source.ref, alignment, length.ref)
