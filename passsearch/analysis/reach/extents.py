"""The bytes that a kernel can touch through each pointer argument."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from passsearch.analysis.accesses import Access, Elsewhere, Trace
from passsearch.analysis.reach.bounds import Bounds, Orders
from passsearch.analysis.reach.formulas import FARTHEST, Formula, Formulas, evaluated, is_bounded
from passsearch.analysis.reach.intervals import Interval, whole
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_FORMULAS, FixedInteger, Slot
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.llvm.values import Op, Value

_UNROLL = "function(loop(loop-unroll-full),instsimplify,sroa,instsimplify)"
_ONE_ACCESS = re.compile(
    r"[\s{]*(?:ld|st|atom|red)\b[\w.:]*?(?:\.v([248]))?\.(?:b|s|u|f|bf)(8|16|32|64|128)(x2)?"
    r"\s[^;\[]*\[\$\d+\][^;\[]*;[\s}]*"
)


class Extents(NamedTuple):
    """From the first byte to the one after the last. A pointer with an access that nothing bounds has none."""

    fixed: dict[Slot, Interval]
    # The others, each by its formula's number.
    varying: dict[Slot, int]
    formulas: Sequence[Formula]

    @property
    def slots(self) -> set[Slot]:
        return {*self.fixed, *self.varying}

    def at(self, launch: Launch) -> dict[Slot, Interval]:
        values = evaluated(self.formulas, launch)
        return self.fixed | {slot: values[n] for slot, n in self.varying.items() if is_bounded(values[n])}


def access_extents(
    trace: Trace,
    scalars: Sequence[FixedInteger] = (),
    grid: Dim3 | None = None,
    block: Dim3 | None = None,
    is_remapped: bool = False,
) -> Extents:
    """A kernel that `is_remapped` has another geometry than the launch that a guard sees."""

    def geometry(formulas: Formulas, name: str, axis: int) -> int:
        if known := grid if name == "grid" else block:
            return formulas.constant(known[axis])
        return formulas.unknown(32) if is_remapped else formulas.leaf(name, 32, axis)

    fixed: dict[tuple[Slot, int], int] = {
        (s.slot, s.size): s.value for s in scalars if whole(8 * s.size)[0] <= s.value <= whole(8 * s.size)[1]
    }
    found = _traced_extents(trace, Bounds(trace, fixed, geometry))
    if any(set(access.slots) - found.slots for access in trace.accesses) and any(map(_hides_an_index, trace.accesses)):
        module, kernel = KernelIr(trace.module.bitcode(), trace.kernel.name, trace.module.target).open()
        module.run(_UNROLL)
        trace = Trace(module, kernel)
        # An access that has lost its pointer would be in no extent.
        if not any(Elsewhere.UNKNOWN in access.roots for access in trace.accesses):
            unrolled = _traced_extents(trace, Bounds(trace, fixed, geometry))
            return unrolled if unrolled.slots > found.slots else found
    return found


def _hides_an_index(access: Access) -> bool:
    """In a local struct, or in an array of sizes that a loop over the dimensions reads."""
    is_integer = any(element.kind == "integer" for element in access.elements)
    return access.is_private and is_integer and (access.writes or access.roots[Elsewhere.PRIVATE].stride != 0)


def _traced_extents(trace: Trace, bounds: Bounds) -> Extents:
    spans: dict[Slot, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for access in trace.accesses:
        # Code that cannot be reached has no orders, and touches nothing.
        if (orders := bounds.orders.get(access.instruction.block)) is not None:
            for slot in access.slots:
                formula, ends = _span(bounds, access, slot, orders)
                spans[slot][formula] += ends
    return _extents(bounds.formulas, spans)


def _span(bounds: Bounds, access: Access, slot: Slot, orders: Orders) -> tuple[int, Interval]:
    """A formula, and how far the access lies from it."""
    instruction, formulas = access.instruction, bounds.formulas
    assert access.operand is not None
    formula, start = bounds.shifted(instruction.operand(access.operand), orders, slot)
    if instruction.op != Op.CALL:
        return formula, (start, start + max((e.offset + e.size for e in access.elements), default=0))
    if instruction.called_name.startswith(("llvm.memcpy.", "llvm.memmove.", "llvm.memset.")):
        size = instruction.operand(2)
        length = formulas.apply("zext", size.type.bits, bounds.of(size, orders))
        end = formulas.apply("add", 64, formula, formulas.apply("join", 64, length, formulas.constant(0)))
        return end, (start, start)
    if width := assembly_width(instruction):
        return formula, (start, start + width)
    return formulas.unknown(64), (0, 0)


def assembly_width(call: Value) -> int:
    """Zero unless it is a single access, to just where a pointer points."""
    found = _ONE_ACCESS.fullmatch(call.assembly or "")
    return int(found[1] or 1) * int(found[2]) // 8 * (2 if found[3] else 1) if found else 0


def _extents(formulas: Formulas, spans: dict[Slot, dict[int, list[int]]]) -> Extents:
    fixed, varying = dict[Slot, Interval](), dict[Slot, int]()
    for slot, found in sorted(spans.items()):
        if not formulas.vague.isdisjoint(found) or any(abs(n) >= FARTHEST for ends in found.values() for n in ends):
            continue
        parts = (formulas.apply("add", 64, n, formulas.constant(min(ends), max(ends))) for n, ends in found.items())
        extent = reduce(lambda one, other: formulas.apply("join", 64, one, other), parts)
        if value := formulas.value(extent):
            fixed |= {slot: value} if is_bounded(value) else {}
        elif len(formulas.needed([*varying.values(), extent])) <= MAX_FORMULAS:
            varying[slot] = extent
    kept, numbers = formulas.extracted(list(varying.values()))
    return Extents(fixed, dict(zip(varying, numbers, strict=True)), kept)
