"""Addresses that move by the same amount in every turn of a loop, and how many turns it takes."""

from typing import NamedTuple

from passsearch.analysis.addresses import Addresses, Expansion
from passsearch.analysis.affine import Form, Symbol
from passsearch.analysis.control.loops import Loop, Test
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Predicate, Value, terminator

ADDRESS_BITS = 64


class Progression(NamedTuple):
    """`base + first + turn * stride`, in bytes. The symbols are signed values from before the loop."""

    base: Value
    first: Form
    stride: Form


class CountedLoop:
    """A loop that is entered from one block, and left only at its end, after a number of turns known on entry."""

    def __init__(self, module: Module, kernel: Value, loop: Loop, test: Test, step: int) -> None:
        self.loop, self._test, self._step = loop, test, step
        (self.latch,) = loop.latches
        (self.preheader,) = (block for block in loop.graph.predecessors[loop.header] if block not in loop.blocks)
        (self.exit,) = (block for block in loop.graph.successors[self.latch] if block not in loop.blocks)
        self.blocks = [block for block in loop.graph.blocks if block in loop.blocks]
        self._addresses = _Within(module, kernel, loop)

    @classmethod
    def of(cls, module: Module, kernel: Value, loop: Loop) -> "CountedLoop | None":
        entries = [block for block in loop.graph.predecessors[loop.header] if block not in loop.blocks]
        if not (test := loop.test) or loop.exiting != loop.latches or len(entries) > 1:
            return None
        phi, _, advanced = test.counter
        step = advanced.operand(advanced.operand(0) == phi).integer if advanced.op == Op.ADD else None
        if not step or len(terminator(entries[0]).successors) > 1 or not _ends_in_time(test, step):
            return None
        return cls(module, kernel, loop, test, step)

    @property
    def limits(self) -> list[Value]:
        """What the number of turns depends on."""
        return [self._test.counter.start, self._test.bound]

    def turns(self, builder: Builder) -> Value:
        (_, start, advanced), tested, predicate, bound = self._test
        first = builder.binary(Op.ADD, start, self._step) if tested == advanced else start
        distance = builder.binary(Op.SUB, *((bound, first) if self._step > 0 else (first, bound)))
        # The last turn that goes on lies short of the bound, or on it.
        is_short = predicate.name[1:] not in ("LE", "GE")
        further = builder.binary(Op.UDIV, builder.binary(Op.SUB, distance, int(is_short)), abs(self._step))
        count = builder.binary(Op.ADD, builder.resize(further, Type.integer(ADDRESS_BITS), is_signed=False), 2)
        return builder.select(builder.compare(predicate, first, bound), count, Value.constant(count.type, 1))

    def progression(self, pointer: Value) -> Progression | None:
        form, assumed, base = self._addresses.pointer(pointer)
        turn = Symbol("turn", self.loop.header)
        if not base or not (stride := form.stride(turn)) or not all(map(_keeps_its_number, assumed)):
            return None
        first = form.given({turn: 0})
        is_fixed = not any(map(self.loop.defines, (base, *self.values_of(first), *self.values_of(stride))))
        return Progression(base, first, stride) if is_fixed else None

    def values_of(self, form: Form) -> list[Value]:
        return [self._addresses.values[symbol] for symbol in form.symbols]

    def computed(self, builder: Builder, form: Form) -> Value:
        total = Value.zero(wide := Type.integer(ADDRESS_BITS))
        for product, factor in form.terms:
            term = Value.constant(wide, factor)
            for symbol in product:
                term = builder.binary(Op.MUL, builder.resize(self._addresses.values[symbol], wide), term)
            total = builder.binary(Op.ADD, total, term)
        return total


class _Within(Addresses):
    """Whatever was computed before the loop is taken as it is."""

    def __init__(self, module: Module, kernel: Value, loop: Loop) -> None:
        super().__init__(module, kernel, [loop])
        self._loop, self._arguments, self.values = loop, {}, dict[Symbol, Value]()

    def _expand(self, value: Value) -> Expansion | None:
        is_open = value.integer is not None or (self._loop.defines(value) and value.op != Op.CALL)
        return super()._expand(value) if is_open else None

    def _opaque(self, value: Value) -> Symbol:
        """Forms are sorted by their symbols, and the code that is made from them must be the same in every run."""
        self.values[symbol := Symbol("value", len(self.values))] = value
        return symbol


def _keeps_its_number(operation: Value) -> bool:
    """What is as wide as an address may wrap as addresses do."""
    if operation.op in (Op.ZEXT, Op.TRUNC):
        return operation.is_sign_extension or (operation.op == Op.TRUNC and operation.has_no_signed_wrap)
    return operation.type.bits == ADDRESS_BITS


def _ends_in_time(test: Test, step: int) -> bool:
    """Whether the counter meets its bound before it wraps."""
    name, advanced = test.predicate.name, test.counter.advanced
    if test.predicate in (Predicate.EQ, Predicate.NE):
        return name == "NE" and (abs(step) == 1 or advanced.has_no_signed_wrap)
    if (name[1] == "L") != (step > 0):
        return False
    cannot_wrap = advanced.has_no_signed_wrap if name[0] == "S" else advanced.has_no_unsigned_wrap and step > 0
    return cannot_wrap or (abs(step) == 1 and name[2] == "T")
