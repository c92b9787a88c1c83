"""Facts about a launch. Each is checked on a recording in Python, and at the launch in C++."""

import math
import struct
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from passsearch.formats.guard import ALIGNMENT, Argument, FixedInteger, IntegerArgument, IntegerRange, Shape
from passsearch.formats.named import AXES
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.rule import Rule, argument_words, shape_words


class Condition(Rule):
    KINDS: ClassVar[dict[str, type["Condition"]]] = {}
    # Such a condition is checked last, and only for a variant that could run.
    ASKS_THE_DRIVER: ClassVar[bool] = False

    def admits(self, launch: Launch) -> bool:
        raise NotImplementedError

    def refusal(self, recording: Recording) -> str:
        """Why it does not hold; empty if it does."""
        return "" if self.admits(recording.launch) else self.reason()

    def implies(self, other: "Condition") -> bool:
        return self == other


def integer_cpp(argument: IntegerArgument) -> str:
    return f"argument<int{8 * argument.size}_t>(arguments, {argument.parameter}, {argument.offset})"


def address_cpp(argument: Argument) -> str:
    return f"argument<uint64_t>(arguments, {argument.parameter}, {argument.offset})"


class _HasShape(Condition, Shape):
    def admits(self, launch: Launch) -> bool:
        return bool(getattr(launch, self.NAME) == self.extents)

    def reason(self) -> str:
        return f"the {self.NAME} differs"

    def cpp(self) -> str:
        return " && ".join(f"launch.{self.NAME}.{axis} == {n}u" for axis, n in zip(AXES, self.extents, strict=True))

    def words(self) -> str:
        return f"the {self.NAME} is {shape_words(self.extents)}"


class HasBlock(_HasShape):
    NAME = "block"


class HasGrid(_HasShape):
    NAME = "grid"


class HasBlocks(Condition):
    NAME = "large-grids"
    blocks: Annotated[int, Field(ge=2, lt=1 << 63)]

    def admits(self, launch: Launch) -> bool:
        return math.prod(launch.grid) >= self.blocks

    def reason(self) -> str:
        return "the grid is too small"

    def cpp(self) -> str:
        return f"uint64_t(launch.grid.x) * launch.grid.y * launch.grid.z >= {self.blocks}ull"

    def words(self) -> str:
        return f"the grid has at least {self.blocks} blocks"

    def implies(self, other: Condition) -> bool:
        return isinstance(other, HasBlocks) and other.blocks <= self.blocks


class Equals(Condition, FixedInteger):
    NAME = "scalar"

    def admits(self, launch: Launch) -> bool:
        return launch.integer(self.slot, self.size, signed=True) == self.value

    def reason(self) -> str:
        return "an integer argument differs"

    def cpp(self) -> str:
        return f"uint64_t({integer_cpp(self)}) == {self.value % (1 << 64)}ull"

    def words(self) -> str:
        return f"{argument_words([self])} is {self.value}"

    def implies(self, other: Condition) -> bool:
        is_in = isinstance(other, InRange) and (self.slot, self.size) == (other.slot, other.size)
        return self == other or (isinstance(other, InRange) and is_in and other.holds(self.value))


class InRange(Condition, IntegerRange):
    NAME = "range"

    def admits(self, launch: Launch) -> bool:
        return self.holds(launch.integer(self.slot, self.size, signed=True))

    def reason(self) -> str:
        return "an integer argument is out of range"

    def cpp(self) -> str:
        offset = f"uint64_t({integer_cpp(self)}) - {self.least % (1 << 64)}ull"
        return f"{offset} <= {self.greatest - self.least}ull && {integer_cpp(self)} % {self.multiple} == 0"

    def words(self) -> str:
        is_open = self.greatest == (1 << 8 * self.size - 1) - 1
        span = f"at least {self.least}" if is_open else f"from {self.least} to {self.greatest}"
        return f"{argument_words([self])} is {span}" + f" and a multiple of {self.multiple}" * (self.multiple > 1)

    def implies(self, other: Condition) -> bool:
        if not (isinstance(other, InRange) and (self.slot, self.size) == (other.slot, other.size)):
            return False
        return other.least <= self.least and self.greatest <= other.greatest and self.multiple % other.multiple == 0


class IsNull(Condition, Argument):
    NAME = "null"
    value: bool = True

    def admits(self, launch: Launch) -> bool:
        return (not launch.integer(self.slot)) == self.value

    def reason(self) -> str:
        return f"a pointer is {'not null' if self.value else 'null'}"

    def cpp(self) -> str:
        return f"{address_cpp(self)} {'==' if self.value else '!='} 0"

    def words(self) -> str:
        return f"{argument_words([self])} is {'null' if self.value else 'not null'}"


class HasFloat(Condition, Argument):
    NAME = "float"
    size: Literal[4, 8]
    bits: Annotated[int, Field(ge=0, lt=1 << 64)]

    def admits(self, launch: Launch) -> bool:
        return launch.integer(self.slot, self.size) == self.bits

    def reason(self) -> str:
        return "a floating-point argument differs"

    def cpp(self) -> str:
        return f"argument<uint{8 * self.size}_t>(arguments, {self.parameter}, {self.offset}) == {self.bits}ull"

    def words(self) -> str:
        number = struct.unpack_from("<f" if self.size == 4 else "<d", self.bits.to_bytes(8, "little"))[0]
        return f"{argument_words([self])} is {number:g}"


class AreAligned(Condition):
    NAME = "aligned"
    pointers: tuple[Argument, ...]

    def admits(self, launch: Launch) -> bool:
        return not any(launch.integer(pointer.slot) % ALIGNMENT for pointer in self.pointers)

    def reason(self) -> str:
        return "a pointer is not aligned"

    def cpp(self) -> str:
        return " && ".join(f"{address_cpp(pointer)} % {ALIGNMENT} == 0" for pointer in self.pointers)

    def words(self) -> str:
        return f"{argument_words(self.pointers)} {'is' if len(self.pointers) == 1 else 'are'} {ALIGNMENT}-byte aligned"

    def implies(self, other: Condition) -> bool:
        return isinstance(other, AreAligned) and set(other.pointers) <= set(self.pointers)
