"""Makes instructions."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Self

from passsearch.llvm.c_api import llvm, pointers
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import RELAXED, Op, Predicate, Value, metadata, scope_number

_REGISTERS = {"float": "f", "double": "d", "i32": "r", "i64": "l"}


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

    @property
    def block(self) -> int:
        return int(llvm().GetInsertBlock(self.ref))

    def move_to(self, block: int) -> None:
        llvm().PositionBuilderAtEnd(self.ref, block)

    def binary(self, op: int, left: Value, right: Value | int) -> Value:
        return Value(llvm().BuildBinOp(self.ref, op, left.ref, _like(left, right).ref, b""))

    def index(self, *terms: tuple[Value, int], plus: int = 0) -> Value:
        """A sum of multiples, all of which are known to stay from 0 to the largest signed integer."""

        def exact(op: Op, left: Value, right: Value | int) -> Value:
            if (result := self.binary(op, left, right)).op:
                llvm().SetNSW(result.ref, 1)
                llvm().SetNUW(result.ref, 1)
            return result

        products = [value if scale == 1 else exact(Op.MUL, value, scale) for value, scale in terms]
        total = reduce(lambda left, right: exact(Op.ADD, left, right), products)
        return exact(Op.ADD, total, plus) if plus else total

    def compare(self, predicate: Predicate, left: Value, right: Value | int) -> Value:
        return Value(llvm().BuildICmp(self.ref, predicate, left.ref, _like(left, right).ref, b""))

    def all_of(self, conditions: Iterable[Value]) -> Value:
        """A later one may be poison where an earlier one is false."""
        known = list(dict.fromkeys(conditions)) or [truth(True)]
        return reduce(lambda first, second: self.select(first, second, truth(False)), known)

    def any_of(self, conditions: Iterable[Value]) -> Value:
        return reduce(lambda first, second: self.binary(Op.OR, first, second), dict.fromkeys(conditions))

    def opposite(self, condition: Value) -> Value:
        return self.binary(Op.XOR, condition, 1)

    def assume_at_most(self, left: Value, right: Value) -> None:
        """For signed integers."""
        self.call("llvm.assume", Type.void(), [self.compare(Predicate.SLE, left, right)])

    def insert(self, instruction: Value) -> Value:
        llvm().InsertIntoBuilder(self.ref, instruction.ref)
        return instruction

    def move_here(self, instruction: Value) -> None:
        name = instruction.name
        llvm().InstructionRemoveFromParent(instruction.ref)
        self.insert(instruction).rename(name)

    def branch(self, target: int, unrolled: int = 0) -> None:
        """A branch back to a loop's header can ask that the loop be unrolled so many times."""
        branch = Value(llvm().BuildBr(self.ref, target))
        if unrolled:
            itself = llvm().TemporaryMDNode(llvm().context, None, 0)
            count = metadata(["llvm.loop.unroll.count", Value.constant(Type.integer(32), unrolled)])
            branch.set_metadata("llvm.loop", loop := metadata([itself, count]))
            llvm().MetadataReplaceAllUsesWith(itself, loop)

    def branch_if(self, condition: Value, then: int, otherwise: int) -> None:
        llvm().BuildCondBr(self.ref, condition.ref, then, otherwise)

    def leave(self) -> None:
        llvm().BuildRetVoid(self.ref)

    @contextlib.contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        """At the end of a block."""
        inside, after = new_block(self.block), new_block(self.block)
        self.branch_if(condition, inside, after)
        self.move_to(inside)
        yield
        self.branch(after)
        self.move_to(after)

    @contextlib.contextmanager
    def counting(self, first: Value, end: Value | int, step: int) -> Iterator[Value]:
        """At the end of a block: a loop over `range(first, end, step)`."""
        before, header = self.block, new_block(self.block)
        body, after = new_block(header), new_block(header)
        self.branch(header)
        self.move_to(header)
        index = self.phi(first.type, [(first, before)])
        self.branch_if(self.compare(Predicate.ULT, index, end), body, after)
        self.move_to(body)
        yield index
        index.add_incoming(self.index((index, 1), plus=step), self.block)
        self.branch(header)
        self.move_to(after)

    def guarded(self, condition: Value, make: Callable[[], Value]) -> Value:
        """At the end of a block: an instruction that runs only under the condition, and its value or else 0."""
        before = self.block
        with self.only_if(condition):
            made = make()
        is_void = made.type == Type.void()
        return made if is_void else self.phi(made.type, [(made, made.block), (Value.zero(made.type), before)])

    def vector(self, elements: Sequence[Value]) -> Value:
        vector = llvm().GetPoison(elements[0].type.vector_of(len(elements)).ref)
        for index, element in enumerate(elements):
            vector = llvm().BuildInsertElement(self.ref, vector, element.ref, _lane(index), b"")
        return Value(vector)

    def elements(self, vector: Value) -> list[Value]:
        return [
            Value(llvm().BuildExtractElement(self.ref, vector.ref, _lane(n), b"")) for n in range(vector.type.length)
        ]

    def freeze(self, value: Value) -> Value:
        return Value(llvm().BuildFreeze(self.ref, value.ref, b""))

    def negate(self, value: Value) -> Value:
        return Value(llvm().BuildFNeg(self.ref, value.ref, b""))

    def call(self, name: str, result: Type, arguments: Sequence[Value]) -> Value:
        return self.apply(self.module.declare(name, result, [argument.type for argument in arguments]), arguments)

    def apply(self, callee: Value, arguments: Sequence[Value]) -> Value:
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

    def hidden(self, value: Value) -> Value:
        """From LLVM. ptxas sees through the move, and keeps the flushing of denormals as it is."""
        register = _REGISTERS[str(value.type)]
        return self.assembly(f"mov.b{8 * self.module.size_of(value.type)} $0, $1;", f"={register},{register}", value)

    def load(self, of: Type, pointer: Value, alignment: int) -> Value:
        loaded = Value(llvm().BuildLoad2(self.ref, of.ref, pointer.ref, b""))
        llvm().SetAlignment(loaded.ref, alignment)
        return loaded

    def store(self, value: Value, pointer: Value, alignment: int) -> None:
        llvm().SetAlignment(llvm().BuildStore(self.ref, value.ref, pointer.ref), alignment)

    def advance(self, pointer: Value, bytes_: Value) -> Value:
        indices = pointers([bytes_.ref])
        return Value(llvm().BuildInBoundsGEP2(self.ref, Type.integer(8).ref, pointer.ref, indices, 1, b""))

    def offset(self, pointer: Value, bytes_: Value) -> Value:
        """The result may lie outside the pointer's array."""
        return Value(llvm().BuildGEP2(self.ref, Type.integer(8).ref, pointer.ref, pointers([bytes_.ref]), 1, b""))

    def atomic(self, operation: int, pointer: Value, value: Value, scope: str) -> None:
        llvm().BuildAtomicRMWSyncScope(self.ref, operation, pointer.ref, value.ref, RELAXED, scope_number(scope))

    def cast(self, op: Op, value: Value, to: Type) -> Value:
        return Value(llvm().BuildCast(self.ref, op, value.ref, to.ref, b""))

    def in_space(self, pointer: Value, of: Type) -> Value:
        return pointer if pointer.type == of else self.cast(Op.ADDRSPACECAST, pointer, of)

    def resize(self, integer: Value, to: Type, is_signed: bool = True) -> Value:
        return Value(llvm().BuildIntCast2(self.ref, integer.ref, to.ref, is_signed, b""))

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

    def variable(self, of: Type) -> Value:
        """For `mem2reg` to turn into values. It must stand in a function's first block."""
        return Value(llvm().BuildAlloca(self.ref, of.ref, b""))

    def read(self, variable: Value) -> Value:
        return Value(llvm().BuildLoad2(self.ref, llvm().GetAllocatedType(variable.ref), variable.ref, b""))

    def write(self, variable: Value, value: Value) -> None:
        llvm().BuildStore(self.ref, value.ref, variable.ref)

    def copy(self, destination: Value, source: Value, size: int, alignment: int) -> None:
        length = Value.constant(Type.integer(64), size)
        llvm().BuildMemCpy(self.ref, destination.ref, alignment, source.ref, alignment, length.ref)


def truth(holds: bool) -> Value:
    return Value.constant(Type.integer(1), holds)


def _like(value: Value, other: Value | int) -> Value:
    return Value.constant(value.type, other) if isinstance(other, int) else other


def _lane(index: int) -> int:
    return Value.constant(Type.integer(32), index).ref
