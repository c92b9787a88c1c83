"""The launch-time check that a variant's facts hold."""

from typing import Annotated, Literal

from pydantic import Field

from passsearch.formats.document import Dim3, Extent, Model

_MAX_PARAMETER_BYTES = 32_764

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


class ScalarRange(Argument):
    """A signed integer argument lies in a range."""

    size: Literal[1, 2, 4, 8]
    least: Signed
    greatest: Signed


class DisjointPointer(Argument):
    """A pointer whose allocation no other listed pointer shares, unless both are only read."""

    written: bool = False
    may_reach_back: bool = Field(False, description="The kernel may use negative offsets from this pointer.")


class Guard(Model):
    block: Dim3 | None = None
    max_grid_x: Extent | None = None
    scalars: tuple[ScalarRange, ...] = ()
    disjoint: tuple[DisjointPointer, ...] = ()
    aligned: tuple[Argument, ...] = Field((), description="Pointers that are multiples of 16.")
    keeps_occupancy: bool = Field(False, description="No fewer blocks may be resident than of the original.")
    reshape: Dim3 | None = Field(None, description="The block shape that the variant is launched with.")
