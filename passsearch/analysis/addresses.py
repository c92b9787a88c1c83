"""Addresses and integers as forms in thread indices, loops' turns and arguments."""

from collections.abc import Sequence
from typing import NamedTuple

from passsearch.analysis.affine import Form, Symbol
from passsearch.analysis.arguments import Offset, argument_values, gep_offset
from passsearch.analysis.control.loops import Counter, Loop
from passsearch.analysis.ranges import REGISTER
from passsearch.llvm.module import Module
from passsearch.llvm.values import Op, Value

# Products of sums grow without bound, and no address that is worth knowing has more.
_MAX_TERMS = 32


def based(module: Module, pointer: Value) -> tuple[Value, Offset]:
    """The pointer that a chain of GEPs starts from, and what they add."""
    constant, terms = 0, list[tuple[Value, int]]()
    while pointer.op == Op.GEP:
        offset, pointer = gep_offset(module, pointer), pointer.operand(0)
        constant, terms = constant + offset.constant, [*offset.terms, *terms]
    return pointer, Offset(constant, tuple(terms))


class Expansion(NamedTuple):
    """A signed integer, or the bytes that a pointer lies after `base`.

    It is exact if none of the `assumed` operations wraps or changes a sign. A proof must bound those; a guess need not.
    """

    form: Form
    assumed: frozenset[Value] = frozenset()
    base: Value | None = None


class Addresses:
    def __init__(self, module: Module, kernel: Value, loops: Sequence[Loop]) -> None:
        self._module, self._arguments = module, argument_values(module, kernel)
        self._counters = {counter.phi: (loop, counter) for loop in loops for counter in loop.counters}
        self._known: dict[Value, Expansion] = {}

    def integer(self, value: Value) -> Expansion:
        if value not in self._known:
            found = self._expand(value)
            is_usable = found and len(found.form.terms) <= _MAX_TERMS
            self._known[value] = found if found and is_usable else Expansion(Form.of(self._opaque(value)))
        return self._known[value]

    def pointer(self, pointer: Value) -> Expansion:
        base, offset = based(self._module, pointer)
        if base.op == Op.ADDRSPACECAST:
            start = self.pointer(base.operand(0))
        else:
            start = self._counted(*self._counters[base]) if base in self._counters else Expansion(Form(), base=base)
        added = self._offset(offset)
        return Expansion(start.form + added.form, start.assumed | added.assumed, start.base)

    def _opaque(self, value: Value) -> Symbol:
        return Symbol("value", value.ref)

    def _offset(self, offset: Offset) -> Expansion:
        indices = [(self.integer(index), Form.of(scale)) for index, scale in offset.terms]
        form = sum((index.form * scale for index, scale in indices), Form.of(offset.constant))
        return Expansion(form, frozenset().union(*(index.assumed for index, _ in indices)))

    def _counted(self, loop: Loop, counter: Counter) -> Expansion:
        phi, start, advanced = counter
        if advanced.op == Op.GEP:
            first, step = self.pointer(start), self._offset(gep_offset(self._module, advanced))
        else:
            first, step = self.integer(start), self.integer(advanced.operand(advanced.operand(0) == phi))
        moved = step.form * Form.of(Symbol("turn", loop.header))
        wrapping = () if advanced.op == Op.GEP or advanced.has_no_signed_wrap else (advanced,)
        form = first.form - moved if advanced.op == Op.SUB else first.form + moved
        return Expansion(form, first.assumed.union(step.assumed, wrapping), first.base)

    def _expand(self, value: Value) -> Expansion | None:
        op = value.op
        if (constant := value.integer) is not None:
            return Expansion(Form.of(constant))
        if value in self._arguments:
            return Expansion(Form.of(Symbol("argument", (self._arguments[value], value.type.bits))))
        if value.called_name.startswith(REGISTER) and value.called_name.endswith((".x", ".y", ".z")):
            return Expansion(Form.of(Symbol("register", value.called_name.removeprefix(REGISTER))))
        if value in self._counters:
            return self._counted(*self._counters[value])
        if op in (Op.SEXT, Op.ZEXT, Op.TRUNC):
            inner = self.integer(value.operand(0))
            return inner if op == Op.SEXT else inner._replace(assumed=inner.assumed | {value})
        is_sum = op == Op.ADD or (op == Op.OR and value.is_disjoint)
        shift = value.operand(1).integer if op == Op.SHL else None
        if not (is_sum or op in (Op.SUB, Op.MUL) or (shift is not None and 0 <= shift < value.type.bits)):
            return None
        left, right = map(self.integer, value.operands)
        if is_sum or op == Op.SUB:
            form = left.form + right.form if is_sum else left.form - right.form
        else:
            form = left.form * (right.form if shift is None else Form.of(1 << shift))
        wrapping = () if op == Op.OR or value.has_no_signed_wrap else (value,)
        return Expansion(form, left.assumed.union(right.assumed, wrapping))
