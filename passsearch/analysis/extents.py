"""The bytes that a kernel can touch through each pointer, once the launch's sizes are fixed."""

from collections.abc import Mapping, Sequence

from passsearch.analysis.accesses import Access, Trace
from passsearch.analysis.addresses import based
from passsearch.analysis.control.conditions import Order, known_orders
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.ranges import Interval, Ranges, inputs_of, whole_range
from passsearch.formats.document import Dim3
from passsearch.formats.guard import FixedInteger, Slot
from passsearch.formats.named import AXES
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value

# An index that nothing bounds gives a wider extent than this, or one that is of no use anyway.
_MAX_EXTENT = 1 << 31


def access_extents(
    module: Module, kernel: Value, scalars: Sequence[FixedInteger], grid: Dim3, block: Dim3
) -> dict[Slot, Interval]:
    """From the first byte to the one after the last. A pointer with any access that is not bounded is left out."""
    trace, orders = Trace(module, kernel), known_orders(Graph(kernel))
    fixed: dict[tuple[Slot, int], int] = {(scalar.slot, scalar.size): scalar.value for scalar in scalars}
    given: dict[Value, Interval] = {}
    for value, slot in trace.arguments.items():
        if value.type.kind == TypeKind.INTEGER:
            known = fixed.get((slot, value.type.bits // 8))
            is_known = known is not None and whole_range(value)[0] <= known <= whole_range(value)[1]
            given[value] = (known or 0, known or 0) if is_known else whole_range(value)
    registers: dict[str, Interval] = {}
    for name, extents in (("tid", block), ("ctaid", grid)):
        for axis, extent in zip(AXES, extents, strict=True):
            registers |= {f"{name}.{axis}": (0, extent - 1), f"n{name}.{axis}": (extent, extent)}
    ranges = Ranges((v for v in kernel.instructions if v.type.kind == TypeKind.INTEGER), given, registers)
    spans: dict[Slot, list[Interval | None]] = {}
    for access in trace.accesses:
        span = _span(module, trace, access, _Narrowed(ranges, orders.get(access.instruction.block, ())))
        for slot in access.slots:
            spans.setdefault(slot, []).append(span)
    bounded = {slot: [span for span in found if span] for slot, found in spans.items() if all(found)}
    return {slot: (min(low for low, _ in found), max(high for _, high in found)) for slot, found in bounded.items()}


class _Narrowed:
    """Intervals inside one block, where the conditions that lead to it hold."""

    def __init__(self, ranges: Ranges, orders: Sequence[Order]) -> None:
        self._ranges = ranges
        self._limits: dict[Value, Interval] = {}
        self._known: dict[Value, Interval] = {}
        for smaller, larger, gap, is_signed in orders:
            if smaller.type.kind != TypeKind.INTEGER:
                continue
            below, above = ranges[smaller], ranges[larger]
            if is_signed or above[0] >= 0:
                self._limit(smaller, (below[0] if is_signed else 0, above[1] - gap))
            if is_signed:
                self._limit(larger, (below[0] + gap, above[1]))

    def _limit(self, value: Value, limit: Interval) -> None:
        self._limits[value] = _intersect(self._limits.get(value, limit), limit)

    def __getitem__(self, value: Value) -> Interval:
        if value not in self._known:
            interval = self._ranges[value]
            # A phi's inputs come from other paths and earlier turns of a loop, where the conditions say nothing.
            if value.op != Op.PHI and (inputs := inputs_of(value)):
                narrowed: Mapping[Value, Interval] = {operand: self[operand] for operand in inputs}
                interval = _intersect(interval, self._ranges.evaluate(value, narrowed) or interval)
            self._known[value] = _intersect(interval, self._limits.get(value, interval))
        return self._known[value]


def _intersect(first: Interval, second: Interval) -> Interval:
    """Where they do not meet, the code never runs, and either will do."""
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else first


def _span(module: Module, trace: Trace, access: Access, intervals: _Narrowed) -> Interval | None:
    instruction = access.instruction
    if instruction.op not in (Op.LOAD, Op.STORE) or not access.elements:
        return None
    base, offset = based(module, instruction.operand(0 if instruction.op == Op.LOAD else 1))
    low, high = (
        offset.constant + sum(intervals[index][end] * scale for index, scale in offset.terms) for end in (0, 1)
    )
    high += max(element.offset + element.size for element in access.elements)
    return (low, high) if base in trace.arguments and max(-low, high) < _MAX_EXTENT else None
