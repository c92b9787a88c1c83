"""What the search and the replay need to know about a kernel, as plain data."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from passsearch.analysis.accesses import Access, Element, Elsewhere, Root, Trace
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.floats.half_floats import half_kind
from passsearch.analysis.functors import expose_functor
from passsearch.analysis.geometry import free_axes
from passsearch.formats.guard import IntegerArgument, Slot
from passsearch.formats.recording import Launch
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value

FLOAT_SIZES = {"f16": 2, "bf16": 2, "f32": 4, "f64": 8}
_LARGE = 600
_KINDS: dict[int, str] = {TypeKind.FLOAT: "f32", TypeKind.DOUBLE: "f64"}


@dataclass(frozen=True)
class ArrayLayout:
    """Where floating-point numbers lie, counted from a pointer. A period of 0 means once."""

    period: int
    floats: tuple[Element, ...]

    @classmethod
    def of(cls, kind: str) -> "ArrayLayout":
        return cls(FLOAT_SIZES[kind], (Element(0, FLOAT_SIZES[kind], kind),))


@dataclass(frozen=True)
class KernelSummary:
    """Empty where there is no IR."""

    # By argument, or by module variable.
    layouts: dict[Slot | str, ArrayLayout] = field(default_factory=dict)
    # The one floating-point type read, or written, through pointers that could not be traced.
    indirect_read: str | None = None
    indirect_write: str | None = None
    pointers: tuple[Slot, ...] = ()
    written: tuple[Slot, ...] = ()
    # Those that it stores through, and never reads.
    outputs: tuple[Slot, ...] = ()
    integers: tuple[IntegerArgument, ...] = ()
    floats: tuple[tuple[Slot, str], ...] = ()
    free_axes: str = ""
    has_products: bool = False
    lambda_label: str = ""
    has_shared_memory: bool = False
    has_loops: bool = False
    # Enough that it may run out of registers.
    is_large: bool = False
    # None if it has no functor. The pointers of one are among those above.
    functor_integers: tuple[IntegerArgument, ...] | None = None

    @property
    def stores_floats(self) -> bool:
        return bool(self.indirect_write) or any(self.layouts[slot].floats for slot in self.written)

    def is_in_place(self, launch: Launch) -> bool:
        """Whether it writes through a pointer that equals another."""
        addresses = list(map(launch.integer, self.pointers))
        return any(address and addresses.count(address) > 1 for address in map(launch.integer, self.written))


def summarise(module: Module, kernel: Value) -> KernelSummary:
    trace = Trace(module, kernel)
    by_root: dict[Root, list[Access]] = defaultdict(list)
    for access in map(_with_half_floats, trace.accesses):
        for root in access.roots:
            by_root[root].append(access)
    indirect = by_root[Elsewhere.UNKNOWN]
    traced = [access for access in trace.accesses if access.is_traced]
    return KernelSummary(
        layouts={root: _layout(root, found) for root, found in by_root.items() if not isinstance(root, Elsewhere)},
        indirect_read=_only_float(access for access in indirect if not access.writes),
        indirect_write=_only_float(access for access in indirect if access.writes),
        pointers=tuple(sorted({slot for access in traced for slot in access.slots})),
        written=tuple(sorted({slot for access in traced if access.writes for slot in access.slots})),
        outputs=tuple(
            root
            for root, found in by_root.items()
            if isinstance(root, tuple) and all(access.instruction.op == Op.STORE for access in found)
        ),
        integers=integer_arguments(module, trace, (value for value in trace.arguments if value.users)),
        floats=tuple(
            sorted({(slot, kind) for v, slot in trace.arguments.items() if (kind := _KINDS.get(v.type.kind))})
        ),
        free_axes=free_axes(module),
        has_products=any(instruction.op == Op.FMUL for instruction in module.instructions),
        has_shared_memory=bool(module.shared_variables),
        has_loops=any(find_loops(Graph(function)) for function in module.definitions),
        is_large=len(module.instructions) >= _LARGE,
    )


def with_functor(summary: KernelSummary, module: Module, kernel: Value) -> KernelSummary:
    """It changes the module."""
    if not expose_functor(module, kernel):
        return summary
    exposed = summarise(module, kernel)
    integers = tuple(integer for integer in exposed.integers if integer not in summary.integers)
    return replace(
        summary, layouts=exposed.layouts, pointers=exposed.pointers, written=exposed.written, functor_integers=integers
    )


def integer_arguments(module: Module, trace: Trace, values: Iterable[Value]) -> tuple[IntegerArgument, ...]:
    integers = (value for value in values if value.type.kind == TypeKind.INTEGER and value.type.bits <= 64)
    found = sorted({(*trace.arguments[value], module.size_of(value.type)) for value in integers})
    return tuple(IntegerArgument.model_validate({"parameter": p, "offset": o, "size": s}) for p, o, s in found)


def _with_half_floats(access: Access) -> Access:
    is_integer = all(element.kind == "integer" and element.size > 1 for element in access.elements)
    if not (is_integer and (kind := half_kind(access.instruction))):
        return access
    halves = (Element(e.offset + offset, 2, kind) for e in access.elements for offset in range(0, e.size, 2))
    return replace(access, elements=tuple(halves))


def _only_float(accesses: Iterable[Access]) -> str | None:
    kinds = {element.kind for access in accesses for element in access.elements} - {"pointer"}
    return kinds.pop() if len(kinds) == 1 and kinds <= FLOAT_SIZES.keys() else None


def _layout(root: Root, accesses: list[Access]) -> ArrayLayout:
    """A place counts as floating-point only if no access gives any of its bytes another type."""
    period = math.gcd(*(access.roots[root].stride for access in accesses if access.elements))
    elements = set()
    for access in accesses:
        for element in access.elements:
            offset = access.roots[root].start + element.offset
            elements.add(element._replace(offset=offset % period if period else offset))
    if len(kinds := {element.kind for element in elements}) == 1 and kinds <= FLOAT_SIZES.keys() and period:
        whole = ArrayLayout.of(kinds.pop())
        # Byte offsets, as with a pitch, hide the period of a plain array.
        if period < whole.period or len(elements) * whole.period == period:
            return whole

    def overlap(first: Element, second: Element) -> bool:
        distance = (second.offset - first.offset) % period if period else second.offset - first.offset
        return 0 <= distance < first.size

    floats = [
        element
        for element in sorted(elements)
        if element.kind in FLOAT_SIZES
        and (not period or element.size <= period)
        and not any(overlap(element, other) or overlap(other, element) for other in elements - {element})
    ]
    return ArrayLayout(period, tuple(floats))
