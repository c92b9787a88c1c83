"""The launch-time check that a variant's facts hold."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from passsearch.formats.document import Dim3, Extent, Model

_MAX_PARAMETER_BYTES = 32_764
ALIGNMENT = 16
SMALL_LIMIT = (1 << 31) - 1
GRID_LIMITS = ((1 << 31) - 1, 65_535, 65_535)

# A parameter's index, and a byte offset inside it for a member of a struct.
Slot = tuple[int, int]
Index = Annotated[int, Field(ge=0, lt=_MAX_PARAMETER_BYTES)]
Signed = Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]


class Argument(Model):
    parameter: Index
    offset: Index = 0

    @property
    def slot(self) -> Slot:
        return self.parameter, self.offset


class IntegerArgument(Argument):
    size: Literal[1, 2, 4, 8]


class FixedInteger(IntegerArgument):
    value: Signed


class IntegerRange(IntegerArgument):
    """A signed integer from `least` to `greatest`, which a power of two divides."""

    least: Signed
    greatest: Signed
    multiple: Literal[1, 2, 4, 8, 16, 32, 64] = 1

    @model_validator(mode="after")
    def _fits(self) -> Self:
        half = 1 << 8 * self.size - 1
        if not -half <= self.least <= self.greatest < half:
            raise ValueError("the range is empty, or does not fit the integer")
        return self

    def holds(self, value: int) -> bool:
        return self.least <= value <= self.greatest and value % self.multiple == 0


class DisjointPointer(Argument):
    """A pointer whose allocation no other listed pointer shares, unless both are only read."""

    written: bool = False
    forward: bool = Field(default=False, description="Proved not to be the end of an array that is read backwards.")
    extent: tuple[Signed, Signed] | None = Field(
        default=None, description="The bytes it can touch. Pointers whose extents do not meet may share an allocation."
    )


class ForwardPremises(Model):
    """What the proofs of `forward` assume. Where it fails, no pointer counts as forward."""

    max_grid_x: Extent
    small: tuple[IntegerArgument, ...] = Field(default=(), description="Integers from 0 to 2^31 - 1.")


class Guard(Model):
    block: Dim3 | None = None
    grid: Dim3 | None = None
    scalars: tuple[FixedInteger, ...] = ()
    ranges: tuple[IntegerRange, ...] = ()
    aligned: tuple[Argument, ...] = Field(default=(), description="Pointers that are multiples of 16.")
    disjoint: tuple[DisjointPointer, ...] = ()
    premises: ForwardPremises | None = None
    keeps_occupancy: bool = Field(default=False, description="No fewer blocks may be resident than of the original.")
    reshape: Dim3 | None = Field(default=None, description="The block shape that the variant is launched with.")
    coarsen: Dim3 | None = Field(default=None, description="What the grid is then divided by.")
