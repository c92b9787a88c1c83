"""A formula for each integer of a kernel, and for each pointer's offset, where given conditions hold.

An operation that may wrap at a launch gives its type's whole range there.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, reduce

from passsearch.analysis.accesses import Trace
from passsearch.analysis.arguments import gep_offset, member_slot
from passsearch.analysis.control.conditions import Order, implied, known_orders, on_edge
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import Loop, find_loops
from passsearch.analysis.ranges import REGISTER
from passsearch.analysis.reach.divisions import Term, division_of
from passsearch.analysis.reach.formulas import Formulas
from passsearch.formats.guard import Slot
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value, instructions_of

# The innermost first.
Orders = tuple[Order, ...]

_PLAIN: dict[int, str] = {
    Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.SREM: "srem", Op.UREM: "urem",
    Op.AND: "mask", Op.OR: "mix", Op.XOR: "mix", Op.TRUNC: "trunc",
}  # fmt: skip
_MAX_STEPS, _MAX_DEPTH = 10_000, 70


class Bounds:
    def __init__(
        self,
        trace: Trace,
        fixed: Mapping[tuple[Slot, int], int],
        geometry: Callable[[Formulas, str, int], int],
    ) -> None:
        """`fixed` has integers by slot and size. `geometry` gives the extent of the `block` or `grid` along an axis."""
        self._module, self._trace, self._fixed, self._geometry = trace.module, trace, fixed, geometry
        self.formulas, self._graph = Formulas(), Graph(trace.kernel)
        self.orders = known_orders(self._graph)
        self._loops = {loop.header: loop for loop in find_loops(self._graph)}
        self._known: dict[tuple[Value, Slot | None, Orders], int] = {}
        self._open: set[Value] = set()
        self._steps = self._depth = 0
        self._limits = cache(_limits)

    def of(self, value: Value, orders: Orders, root: Slot | None = None) -> int:
        """Of an integer; or of the bytes that a pointer lies after the argument `root`, when it starts from that."""
        key = value, root, orders
        if key not in self._known:
            self._steps += 1
            is_usable = value.type.kind == TypeKind.POINTER if root else _is_integer(value)
            if not is_usable or value in self._open or self._steps > _MAX_STEPS or self._depth > _MAX_DEPTH:
                return self._unknown(value)
            self._depth += 1
            self._open.add(value)
            found = self._offset(value, orders, root) if root else self._integer(value, orders)
            self._open.remove(value)
            self._known[key] = self._narrowed(value, found, orders)
            self._depth -= 1
        return self._known[key]

    def shifted(self, pointer: Value, orders: Orders, root: Slot) -> tuple[int, int]:
        """A pointer's offset as a formula and a constant, which neighbouring accesses differ in."""
        formula, constant = self.formulas.constant(0), 0
        while pointer.op == Op.GEP:
            offset, pointer = gep_offset(self._module, pointer), pointer.operand(0)
            formula, constant = self._sum(formula, self._scaled(offset.terms, orders)), constant + offset.constant
        return self._sum(formula, self.of(pointer, orders, root)), constant

    def _unknown(self, value: Value) -> int:
        return self.formulas.unknown(_bits(value))

    def _sum(self, one: int, other: int) -> int:
        zero = self.formulas.constant(0)
        return other if one == zero else one if other == zero else self.formulas.apply("add", 64, one, other)

    def _scaled(self, terms: Iterable[tuple[Value, int]], orders: Orders) -> int:
        formulas = self.formulas
        parts = (formulas.apply("mul", 64, self.of(index, orders), formulas.constant(scale)) for index, scale in terms)
        return reduce(self._sum, parts, formulas.constant(0))

    def _moved(self, gep: Value, orders: Orders) -> int:
        offset = gep_offset(self._module, gep)
        return self._sum(self._scaled(offset.terms, orders), self.formulas.constant(offset.constant))

    def _offset(self, pointer: Value, orders: Orders, root: Slot) -> int:
        if self._trace.arguments.get(pointer) == root:
            return self.formulas.constant(0)
        if pointer.op == Op.GEP:
            return self._sum(self.of(pointer.operand(0), orders, root), self._moved(pointer, orders))
        if pointer.op in (Op.ADDRSPACECAST, Op.BITCAST):
            return self.of(pointer.operand(0), orders, root)
        return self._merged(pointer, orders, root)

    def _integer(self, value: Value, orders: Orders) -> int:
        formulas, bits, op = self.formulas, value.type.bits, value.op
        if value.integer is not None:
            return formulas.constant(value.integer)
        if (slot := member_slot(self._module, self._trace.arguments, value)) and bits in (8, 16, 32, 64):
            known = self._fixed.get((slot, bits // 8))
            return formulas.leaf("arg", bits, *slot) if known is None else formulas.constant(known)
        if op == Op.CALL:
            return self._called(value, orders)
        if division := division_of(value, self._graph):
            return self._term(division, bits, orders)
        if op not in (*_PLAIN, Op.SHL, Op.LSHR, Op.ASHR, Op.SEXT, Op.ZEXT):
            return self._merged(value, orders, None)
        if not all(map(_is_integer, value.operands)):
            return self._unknown(value)
        first, *rest = (self.of(operand, orders) for operand in value.operands)
        if op in _PLAIN:
            return formulas.apply("add" if op == Op.OR and value.is_disjoint else _PLAIN[op], bits, first, *rest)
        if op in (Op.SEXT, Op.ZEXT):
            return first if op == Op.SEXT else formulas.apply("zext", value.operand(0).type.bits, first)
        factor = formulas.apply("power", bits, *rest)
        if op != Op.ASHR:
            return formulas.apply("mul" if op == Op.SHL else "udiv", bits, first, factor)
        # It rounds down, which is towards zero or one less.
        quotient, negative = (
            formulas.apply("sdiv", bits, first, factor),
            formulas.apply("smin", bits, first, self._zero),
        )
        borrow = formulas.apply("join", bits, formulas.apply("smax", bits, negative, formulas.constant(-1)), self._zero)
        return formulas.apply("add", bits, quotient, borrow)

    def _term(self, term: Term | Value | int, bits: int, orders: Orders) -> int:
        if isinstance(term, Term):
            return self.formulas.apply(term.name, bits, *(self._term(part, bits, orders) for part in term.operands))
        return self.of(term, orders) if isinstance(term, Value) else self.formulas.constant(term)

    @property
    def _zero(self) -> int:
        return self.formulas.constant(0)

    def _called(self, call: Value, orders: Orders) -> int:
        formulas, bits, name = self.formulas, call.type.bits, call.called_name
        register, _, axis = name.removeprefix(REGISTER).partition(".")
        if name.startswith(REGISTER) and register in ("tid", "ntid", "ctaid", "nctaid") and axis in tuple("xyz"):
            extent = self._geometry(formulas, "block" if register.endswith("tid") else "grid", "xyz".index(axis))
            return extent if register.startswith("n") else formulas.apply("under", bits, extent)
        if name in (f"{REGISTER}warpsize", f"{REGISTER}laneid"):
            return formulas.constant(32) if register == "warpsize" else formulas.constant(0, 31)
        if not name.startswith(("llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax.")):
            return self._unknown(call)
        first, second = (self.of(argument, orders) for argument in call.arguments)
        if (kind := name.split(".")[1]).startswith("s"):
            return formulas.apply(kind, bits, first, second)
        either = formulas.apply("join", bits, first, second)
        for limit in (first, second) if kind == "umin" else ():
            either = formulas.apply("ubelow", bits, either, limit, self._zero)
        return either

    def _merged(self, value: Value, orders: Orders, root: Slot | None) -> int:
        """A phi or a select, and else unknown."""
        if value.op == Op.SELECT:
            condition, *arms = value.operands
            ways = [(arm, (*implied(condition, arm is arms[0]), *orders)) for arm in arms]
        elif value.op == Op.PHI and value.block in self._loops:
            return self._counted(value, self._loops[value.block], orders, root)
        elif value.op == Op.PHI:
            ways = [(incoming, self._along(source, value.block)) for incoming, source in value.incoming]
        else:
            return self._unknown(value)
        found = [self.of(way, known, root) for way, known in ways if not root or root in self._trace.roots(way)]
        return self._joined(found) if found else self._unknown(value)

    def _joined(self, found: Iterable[int]) -> int:
        return reduce(lambda one, other: self.formulas.apply("join", 64, one, other), found)

    def _along(self, source: int, target: int) -> Orders:
        return (*on_edge(target, source), *self.orders.get(source, ()))

    def _narrowed(self, value: Value, found: int, orders: Orders) -> int:
        formulas = self.formulas
        if found in formulas.uniform:
            return found
        for position, order in reversed(list(enumerate(orders))):
            for _, name, other, gap in (limit for limit in self._limits(order) if limit[0] == value):
                limit = self.of(other, orders[position + 1 :])
                if limit not in formulas.vague or name == "ubelow":
                    found = formulas.apply(name, value.type.bits, found, limit, formulas.constant(gap))
        return found

    def _counted(self, phi: Value, loop: Loop, orders: Orders, root: Slot | None) -> int:
        """Its start, and a step for each turn that any of the loop's counters allows."""
        if wider := _wider_twin(phi):
            return self.formulas.apply("trunc", phi.type.bits, self.of(wider, orders))
        if not (course := self._course(phi, loop, orders, root)):
            return self._unknown(phi)
        formulas, turns = self.formulas, []
        for counter in (v for v in instructions_of(loop.header) if v.op == Op.PHI and _is_integer(v)):
            is_other = counter != phi
            if is_other and counter in self._open:
                continue
            self._open.add(counter)
            own = self._course(counter, loop, orders, None) if is_other else course
            if own and (turn := self._turn(counter, loop, *own, orders)) not in formulas.vague:
                turns.append(turn)
            if is_other:
                self._open.remove(counter)
        if not turns:
            return self._unknown(phi)
        turn = reduce(lambda one, other: formulas.apply("meet", 64, one, other), turns)
        return formulas.apply("add", _bits(phi), course[0], formulas.apply("mul", 64, turn, course[1]))

    def _course(self, phi: Value, loop: Loop, orders: Orders, root: Slot | None) -> tuple[int, int] | None:
        """Its start and its step, if every turn adds one."""
        starts, nexts = ({v for v, source in phi.incoming if (source in loop.blocks) == side} for side in (0, 1))
        if len(starts) != 1 or len(nexts) != 1:
            return None
        advanced = nexts.pop()
        inside = self.orders.get(advanced.block, ()) if loop.defines(advanced) else ()
        inside = tuple(order for order in inside if not any(_varies(side, loop) for side in order[:2]))
        if advanced.op == Op.GEP and advanced.operand(0) == phi:
            step = self._moved(advanced, inside)
        elif advanced.op == Op.ADD and phi in advanced.operands:
            step = self.of(advanced.operand(advanced.operand(0) == phi), inside)
        elif advanced.op == Op.SUB and advanced.operand(0) == phi:
            step = self.formulas.apply("sub", 64, self._zero, self.of(advanced.operand(1), inside))
        else:
            return None
        return self.of(starts.pop(), orders, root), step

    def _turn(self, counter: Value, loop: Loop, start: int, step: int, orders: Orders) -> int:
        def limited(value: Value, found: int, known: Orders) -> int:
            steady = tuple(o for o in known if not (_varies(o.smaller, loop) and _varies(o.larger, loop)))
            return self._narrowed(value, found, steady)

        # A loop tests its counter before a turn, or the advanced one after it.
        ends = [(advanced, self._along(s, loop.header)) for advanced, s in counter.incoming if s in loop.blocks]
        anything = self._unknown(counter)
        tested = self._joined([start, *(limited(advanced, anything, known) for advanced, known in ends)])
        last = self._joined(limited(counter, tested, known) for _, known in ends)
        if last == self._joined([start, *[anything] * len(ends)]):
            return self.formulas.unknown(64)
        return self.formulas.apply("turn", counter.type.bits, limited(counter, tested, orders), start, step, last)


def _is_integer(value: Value) -> bool:
    return value.type.kind == TypeKind.INTEGER and value.type.bits <= 64


def _bits(value: Value) -> int:
    return value.type.bits if _is_integer(value) else 64


def _wider_twin(phi: Value) -> Value | None:
    """The phi that this one is always cut from, as in a loop that counts in 64 bits and indexes in 32."""
    if not all(value.op == Op.TRUNC for value, _ in phi.incoming):
        return None
    uncut = {(value.operand(0), source) for value, source in phi.incoming}
    phis = (other for other in instructions_of(phi.block) if other.op == Op.PHI and _is_integer(other))
    return next((other for other in phis if set(other.incoming) == uncut), None)


def _varies(value: Value, loop: Loop) -> bool:
    """Whether it is computed from one of the loop's phis."""
    pending, seen = [value], set()
    while pending:
        if (current := pending.pop()) not in seen and loop.defines(current):
            if current.op == Op.PHI:
                return True
            seen.add(current)
            pending += current.operands
    return False


def _limits(order: Order) -> list[tuple[Value, str, Value, int]]:
    """The values that a comparison limits, each with an operation, the other side and a gap."""
    smaller, larger, gap, is_signed = order
    found = []
    for name, side, other, sign in (("below", smaller, larger, 1), ("above", larger, smaller, -1)):
        if not _is_integer(side):
            continue
        found.append((side, own := name if is_signed else f"u{name}", other, gap))
        if side.op in (Op.SEXT, Op.ZEXT):
            found.append((side.operand(0), own if side.op == Op.SEXT else f"u{name}", other, gap))
        added = side.operand(1).integer if is_signed and side.op == Op.ADD and side.has_no_signed_wrap else None
        if added is not None and abs(added) < 1 << 31:
            found.append((side.operand(0), name, other, gap + sign * added))
    return found
