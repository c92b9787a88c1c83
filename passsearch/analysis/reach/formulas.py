"""Intervals that follow from a launch. Each formula may use those before it, by their numbers."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from passsearch.analysis.reach.intervals import OPERATIONS, Interval, whole
from passsearch.formats.guard import MAX_PARAMETER_BYTES
from passsearch.formats.recording import Launch

# Offsets beyond this bound nothing.
FARTHEST = 1 << 47


class Formula(NamedTuple):
    """An operation and its operands, or a leaf.

    A `const` has its two ends, an `arg` its parameter and offset, and `block` and `grid` an axis.
    """

    name: str
    bits: int
    numbers: tuple[int, ...]

    @property
    def operands(self) -> tuple[int, ...]:
        return self.numbers if self.name in OPERATIONS else ()

    def is_valid(self, position: int) -> bool:
        match self:
            case ("const", 64, (low, high)):
                return whole(64)[0] <= low <= high <= whole(64)[1]
            case ("arg", 8 | 16 | 32 | 64, (parameter, offset)):
                return 0 <= parameter < MAX_PARAMETER_BYTES and 0 <= offset < MAX_PARAMETER_BYTES
            case ("block" | "grid", 32, (0 | 1 | 2,)):
                return True
        is_known = self.name in OPERATIONS and len(self.numbers) == OPERATIONS[self.name].operands
        return is_known and 1 <= self.bits <= 64 and all(0 <= operand < position for operand in self.numbers)


def as_text(formulas: Iterable[Formula]) -> str:
    return " ".join(":".join(map(str, (name, bits, *numbers))) for name, bits, numbers in formulas)


@lru_cache(1024)
def from_text(text: str) -> tuple[Formula, ...]:
    """Raises ValueError."""
    fields = (word.split(":") for word in text.split())
    formulas = tuple(Formula(name, int(bits), tuple(map(int, numbers))) for name, bits, *numbers in fields)
    if not all(formula.is_valid(position) for position, formula in enumerate(formulas)):
        raise ValueError("a formula is not valid")
    return formulas


def evaluated(formulas: Sequence[Formula], launch: Launch) -> list[Interval]:
    found: list[Interval] = []
    for name, bits, numbers in formulas:
        if name in OPERATIONS:
            found.append(OPERATIONS[name].apply(bits, *(found[operand] for operand in numbers)))
        elif name == "const":
            found.append((numbers[0], numbers[1]))
        elif name == "arg":
            found.append((number := launch.integer((numbers[0], numbers[1]), bits // 8, signed=True), number))
        else:
            found.append((number := getattr(launch, name)[numbers[0]], number))
    return found


def is_bounded(extent: Interval) -> bool:
    return -FARTHEST < extent[0] < extent[1] < FARTHEST


class Formulas:
    """Builds each formula once, and works out what is constant."""

    def __init__(self) -> None:
        self._formulas: list[Formula] = []
        self._numbers: dict[Formula, int] = {}
        # Those that nothing at the launch bounds, and those that are one number for all threads.
        self.vague: set[int] = set()
        self.uniform: set[int] = set()

    def leaf(self, name: str, bits: int, *numbers: int) -> int:
        self.uniform.add(number := self._add(Formula(name, bits, numbers)))
        return number

    def constant(self, low: int, high: int | None = None) -> int:
        if high is None or high == low:
            return self.leaf("const", 64, low, low)
        return self._add(Formula("const", 64, (low, high)))

    def unknown(self, bits: int) -> int:
        number = self.constant(*whole(bits))
        # A byte or a short still makes a small index.
        if bits > 16:
            self.vague.add(number)
        return number

    def value(self, number: int) -> Interval | None:
        name, _, ends = self._formulas[number]
        return (ends[0], ends[1]) if name == "const" else None

    def apply(self, name: str, bits: int, *operands: int) -> int:
        values = list(map(self.value, operands))
        if name in ("join", "meet") and operands[0] == operands[1]:
            return operands[0]
        if all(values):
            low, high = OPERATIONS[name].apply(bits, *values)
            number = self.constant(low, high)
            is_lost = (low, high) == whole(bits) or not self.vague.isdisjoint(operands)
            is_vague = is_lost and high - low >= whole(32)[1]
        else:
            number = self._add(Formula(name, bits, operands))
            is_vague = self._is_vague(name, [operand in self.vague for operand in operands])
        if is_vague:
            self.vague.add(number)
        if name not in ("join", "under", "turn") and self.uniform.issuperset(operands):
            self.uniform.add(number)
        return number

    def needed(self, results: Iterable[int]) -> list[int]:
        found, pending = set(), list(results)
        while pending:
            if (number := pending.pop()) not in found:
                found.add(number)
                pending += self._formulas[number].operands
        return sorted(found)

    def extracted(self, results: Sequence[int]) -> tuple[list[Formula], list[int]]:
        """Only what the results need, and their new numbers."""
        places = {number: place for place, number in enumerate(self.needed(results))}
        kept = (self._formulas[number] for number in places)
        renumbered = [f._replace(numbers=tuple(places[n] for n in f.operands) or f.numbers) for f in kept]
        return renumbered, [places[result] for result in results]

    @staticmethod
    def _is_vague(name: str, operands: Sequence[bool]) -> bool:
        if name in ("mask", "meet", "smin", "srem", "urem", "below", "ubelow"):
            return operands[0] and operands[1]
        if name == "turn":
            return operands[1] or operands[2]
        return operands[0] if name in ("above", "uabove") else any(operands)

    def _add(self, formula: Formula) -> int:
        if formula not in self._numbers:
            self._numbers[formula] = len(self._formulas)
            self._formulas.append(formula)
        return self._numbers[formula]
