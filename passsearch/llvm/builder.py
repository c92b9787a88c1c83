"""Makes instructions."""

from collections.abc import Iterable, Sequence
from typing import Self

from passsearch.llvm.c_api import llvm, pointers
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Predicate, Value


def new_block(beside: int) -> int:
    """At the end of the same function."""
    return int(llvm().AppendBasicBlockInContext(llvm().context, llvm().GetBasicBlockParent(beside), b""))


class Builder:
    """Inserts instructions before a given one."""

    def __init__(self, module: Module, before: Value | None) -> None:
        self.module = module
        self.ref = llvm().CreateBuilderInContext(llvm().context)
        if before:
            llvm().PositionBuilderBefore(self.ref, before.ref)

    @classmethod
    def at_end(cls, module: Module, block: int) -> Self:
        builder = cls(module, None)
        llvm().PositionBuilderAtEnd(builder.ref, block)
        return builder

    @classmethod
    def after(cls, module: Module, instruction: Value) -> Self:
        """Phis stay together."""
        following = Value(llvm().GetNextInstruction(instruction.ref))
        while following.op == Op.PHI:
            following = Value(llvm().GetNextInstruction(following.ref))
        return cls(module, following)

    def binary(self, op: int, left: Value, right: Value) -> Value:
        return Value(llvm().BuildBinOp(self.ref, op, left.ref, right.ref, b""))

    def compare(self, predicate: Predicate, left: Value, right: Value) -> Value:
        return Value(llvm().BuildICmp(self.ref, predicate, left.ref, right.ref, b""))

    def assume_at_most(self, left: Value, right: Value) -> None:
        """For signed integers."""
        self.call("llvm.assume", Type.void(), [self.compare(Predicate.SLE, left, right)])

    def insert(self, instruction: Value) -> Value:
        llvm().InsertIntoBuilder(self.ref, instruction.ref)
        return instruction

    def branch(self, target: int) -> None:
        llvm().BuildBr(self.ref, target)

    def branch_if(self, condition: Value, then: int, otherwise: int) -> None:
        llvm().BuildCondBr(self.ref, condition.ref, then, otherwise)

    def vector(self, elements: Sequence[Value]) -> Value:
        vector = llvm().GetPoison(elements[0].type.vector_of(len(elements)).ref)
        for index, element in enumerate(elements):
            vector = llvm().BuildInsertElement(self.ref, vector, element.ref, _lane(index), b"")
        return Value(vector)

    def elements(self, vector: Value) -> list[Value]:
        return [
            Value(llvm().BuildExtractElement(self.ref, vector.ref, _lane(n), b"")) for n in range(vector.type.length)
        ]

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

    def phi(self, of: Type, incoming: Iterable[tuple[Value, int]] = ()) -> Value:
        phi = Value(llvm().BuildPhi(self.ref, of.ref, b""))
        for value, block in incoming:
            phi.add_incoming(value, block)
        return phi

    def allocate(self, size: int, alignment: int) -> Value:
        local = Value(llvm().BuildAlloca(self.ref, Type.byte_array(size).ref, b""))
        llvm().SetAlignment(local.ref, alignment)
        return local

    def copy(self, destination: Value, source: Value, size: int, alignment: int) -> None:
        length = Value.constant(Type.integer(64), size)
        llvm().BuildMemCpy(self.ref, destination.ref, alignment, source.ref, alignment, length.ref)


def _lane(index: int) -> int:
    return Value.constant(Type.integer(32), index).ref
