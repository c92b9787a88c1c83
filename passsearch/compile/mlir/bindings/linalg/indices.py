"""Arithmetic on threads' indices, and loops that threads share out. All write at the current insertion point."""

from collections.abc import Iterable, Sequence
from typing import Any

from mlir import ir
from mlir.dialects import arith, scf

from passsearch.compile.mlir.bindings.operations import Operation, body
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.formats.options.tiling import Axes

Value = Any


def constant(number: int) -> Value:
    return arith.constant(ir.IndexType.get(), number)


def register(name: str, axis: str, end: int | None = None) -> Value:
    """`end` is for a launch that a guard fixes."""
    if end == 1:
        return constant(0)
    attributes = {"dimension": ir.Attribute.parse(f"#gpu<dim {axis}>")}
    attributes |= {"upper_bound": ir.IntegerAttr.get(ir.IndexType.get(), end)} if end else {}
    return ir.Operation.create(f"gpu.{name}", results=[ir.IndexType.get()], attributes=attributes).result


def registers(name: str, ends: Dim3) -> list[Value]:
    return [register(name, axis, end) for axis, end in zip(AXES, ends, strict=True)]


def scaled(index: Value, factor: int, plus: Value) -> Value:
    return arith.addi(arith.muli(index, constant(factor)), plus)


def is_below(index: Value, end: int) -> Value:
    return arith.cmpi(arith.CmpIPredicate.ult, index, constant(end))


def digits(number: Value, counts: Sequence[int]) -> list[Value]:
    """The most significant first."""
    found = []
    for count in counts[:0:-1]:
        found.append(arith.remui(number, constant(count)))
        number = arith.divui(number, constant(count))
    return [number, *found[::-1]][: len(counts)]


def points(numbers: Sequence[Value], counts: Sequence[int]) -> list[Value]:
    """A coordinate in each dimension, from a number along each of x, y and z."""
    pairs = list(zip(numbers, Axes.of(counts), strict=True))[::-1]
    return [digit for number, axis in pairs for digit in digits(number, [counts[dimension] for dimension in axis])]


def only_if(condition: Value, operations: Iterable[Operation]) -> None:
    """They must be neighbours, and have no results that others use."""
    first, *others = operations
    with ir.InsertionPoint(first):
        branch = scf.IfOp(condition)
    with ir.InsertionPoint(branch.then_block):
        end = scf.YieldOp([])
    for operation in (first, *others):
        operation.move_before(end.operation)


def take_turn(loop: Operation, turn: Value) -> None:
    """Puts one turn of a loop from 0 in its place."""
    with ir.InsertionPoint(loop):
        body(loop).arguments[0].replace_all_uses_with(arith.muli(turn, loop.operands[2]))
    for view in list(body(loop).operations)[:-1]:
        view.operation.move_before(loop)
    loop.erase()
