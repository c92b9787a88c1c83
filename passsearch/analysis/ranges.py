"""Signed intervals of a kernel's integers, given those of its arguments and special registers."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping

from passsearch.analysis.reach.intervals import Interval
from passsearch.analysis.reach.intervals import whole as whole_of
from passsearch.formats.guard import GRID_LIMITS, MAX_BLOCK_THREADS, SMALL_LIMIT
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value

# With no more blocks than this, blockIdx.x * blockDim.x + threadIdx.x stays below 2^31.
MAX_GRID_X = SMALL_LIMIT // MAX_BLOCK_THREADS
REGISTER = "llvm.nvvm.read.ptx.sreg."
# Under the premises of a forward proof.
BOUNDED_REGISTERS: dict[str, Interval] = {
    **{f"tid.{axis}": (0, MAX_BLOCK_THREADS - 1) for axis in "xyz"},
    **{f"ntid.{axis}": (1, MAX_BLOCK_THREADS) for axis in "xyz"},
    **{f"ctaid.{axis}": (0, GRID_LIMITS[1] - 1) for axis in "yz"},
    **{f"nctaid.{axis}": (1, GRID_LIMITS[1]) for axis in "yz"},
    "ctaid.x": (0, MAX_GRID_X - 1),
    "nctaid.x": (1, MAX_GRID_X),
    "warpsize": (32, 32),
}
_ARITHMETIC = (Op.ADD, Op.SUB, Op.MUL, Op.SHL)
_MERGING = (Op.PHI, Op.SELECT)
_FOLLOWED = (*_ARITHMETIC, *_MERGING, Op.SEXT, Op.ZEXT, Op.TRUNC, Op.AND, Op.LSHR, Op.ASHR, Op.SDIV, Op.UDIV,
             Op.SREM, Op.UREM)  # fmt: skip
_CHANGES_BEFORE_WIDENING = 3


def whole_range(value: Value) -> Interval:
    return whole_of(value.type.bits if value.type.kind == TypeKind.INTEGER else 64)


def inputs_of(value: Value) -> list[Value]:
    return value.operands[1:] if value.op == Op.SELECT else value.operands if value.op in _FOLLOWED else []


class Ranges:
    def __init__(
        self, values: Iterable[Value], given: Mapping[Value, Interval], registers: Mapping[str, Interval]
    ) -> None:
        self._given = given
        self._registers = registers
        self._inputs: dict[Value, list[Value]] = {}
        pending = list(values)
        while pending:
            if (value := pending.pop()) not in self._inputs:
                self._inputs[value] = inputs_of(value)
                pending += self._inputs[value]
        self._known: dict[Value, Interval] = {}
        self._solve()

    def __getitem__(self, value: Value) -> Interval:
        return self._known.get(value) or self.evaluate(value, {}) or whole_range(value)

    @property
    def assumed(self) -> list[Value]:
        """The given values that any result depends on."""
        return [value for value in self._inputs if value in self._given]

    def _solve(self) -> None:
        pending, changes = deque(reversed(self._inputs)), Counter[Value]()
        while pending:
            value = pending.popleft()
            new, old = self.evaluate(value, self._known), self._known.get(value)
            if new and old:
                new = min(new[0], old[0]), max(new[1], old[1])
            if new is None or new == old:
                continue
            changes[value] += 1
            if old and changes[value] > _CHANGES_BEFORE_WIDENING and value.op == Op.PHI:
                least, greatest = whole_range(value)
                lower = new[0] if new[0] == old[0] else 0 if new[0] >= 0 else least
                new = lower, (new[1] if new[1] == old[1] else greatest)
            self._known[value] = new
            pending.extend(user for user in value.users if user in self._inputs)

    def evaluate(self, value: Value, known: Mapping[Value, Interval]) -> Interval | None:
        """None while an input is still unknown."""
        whole, op = whole_range(value), value.op
        if (constant := value.integer) is not None:
            return constant, constant
        if value in self._given:
            return self._given[value]
        if op not in _FOLLOWED:
            return self._registers.get(value.called_name.removeprefix(REGISTER), whole)
        operands = self._inputs.get(value) or inputs_of(value)
        inputs = [known[operand] for operand in operands if operand in known]
        if op in _MERGING and inputs:
            return min(low for low, _ in inputs), max(high for _, high in inputs)
        if len(inputs) < len(operands):
            return None
        low, high = _apply(value, inputs[0], inputs[-1]) or whole
        if op in _ARITHMETIC and value.has_no_signed_wrap and low <= whole[1] and high >= whole[0]:
            return max(low, whole[0]), min(high, whole[1])
        return (low, high) if whole[0] <= low and high <= whole[1] else whole


def _apply(value: Value, left: Interval, right: Interval) -> Interval | None:
    """The exact result, before any wrapping."""
    op = value.op
    if op == Op.ADD:
        return left[0] + right[0], left[1] + right[1]
    if op == Op.SUB:
        return left[0] - right[1], left[1] - right[0]
    if op == Op.SHL and right[0] >= 0 and right[1] < value.type.bits:
        op, right = Op.MUL, (1 << right[0], 1 << right[1])
    if op == Op.MUL:
        products = [a * b for a in left for b in right]
        return min(products), max(products)
    if op in (Op.SEXT, Op.TRUNC):
        return left
    if op == Op.ZEXT:
        return left if left[0] >= 0 else (0, (1 << value.operand(0).type.bits) - 1)
    if op == Op.AND and max(left[0], right[0]) >= 0:
        return 0, min(high for low, high in (left, right) if low >= 0)
    if op in (Op.SREM, Op.UREM) and right[0] >= 0 and (op == Op.UREM or left[0] >= 0):
        return 0, max(right[1] - 1, 0)
    if op in (Op.LSHR, Op.ASHR, Op.SDIV, Op.UDIV) and left[0] >= 0 and right[0] >= 0:
        return 0, left[1]
    return None
