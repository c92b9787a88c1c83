"""The launch-time check that a variant's facts hold."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from passsearch.formats.document import Dim3, Extent, Model
from passsearch.formats.named import Named, Spelling, folded, unfolded

MAX_PARAMETER_BYTES = 32_764
MAX_FORMULAS = 400
# A variant gets these as a parameter, and every GPU takes 4,096 bytes of those.
MAX_FUNCTOR_BYTES = 3072
ALIGNMENT = 16
SMALL_LIMIT = (1 << 31) - 1
GRID_LIMITS = ((1 << 31) - 1, 65_535, 65_535)
MAX_BLOCK_THREADS = 1024
MAX_BLOCK_DEPTH = 64
# What a block can have on any GPU, without opting in to more.
MAX_SHARED_BYTES = 48 << 10

# A parameter's index, and a byte offset inside it for a member of a struct.
Slot = tuple[int, int]
Index = Annotated[int, Field(ge=0, lt=MAX_PARAMETER_BYTES)]
Signed = Annotated[int, Field(ge=-(1 << 63), lt=1 << 63)]
FormulaText = Annotated[str, Field(max_length=64 * MAX_FORMULAS)]


class Shape(Model):
    x: Extent = 1
    y: Extent = 1
    z: Extent = 1

    @classmethod
    def of(cls, extents: Dim3) -> Self:
        return cls(x=extents[0], y=extents[1], z=extents[2])

    @property
    def extents(self) -> Dim3:
        return self.x, self.y, self.z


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
    far: Annotated[Signed, Field(ge=0, description="An offset that one of its accesses lies at or beyond.")] = 0
    extent: tuple[Signed, Signed] | None = Field(
        default=None, description="The bytes it can touch. Pointers whose extents do not meet may share an allocation."
    )
    formula: Annotated[int, Field(ge=0, lt=MAX_FORMULAS)] | None = Field(
        default=None, description="The one of the guard's formulas that gives its extent at each launch."
    )


class ForwardPremises(Model):
    """What the proofs of `forward` assume. Where it fails, no pointer counts as forward."""

    max_grid_x: Extent
    small: tuple[IntegerArgument, ...] = Field(default=(), description="Integers from 0 to 2^31 - 1.")


class FixedLaunch(Model):
    """The geometry that follows from a kernel's parameters."""

    grid: Dim3
    block: Dim3
    shared_bytes: Annotated[int, Field(ge=0, le=MAX_SHARED_BYTES)] = 0

    @model_validator(mode="after")
    def _launchable(self) -> Self:
        if math.prod(self.block) > MAX_BLOCK_THREADS or self.block[2] > MAX_BLOCK_DEPTH:
            raise ValueError(f"a block has at most {MAX_BLOCK_THREADS} threads, and {MAX_BLOCK_DEPTH} along z")
        if any(extent > limit for extent, limit in zip(self.grid, GRID_LIMITS, strict=True)):
            raise ValueError(f"a grid is at most {' by '.join(map(str, GRID_LIMITS))}")
        return self


_CONDITIONS = (
    Spelling("block", "block", "shape"),
    Spelling("grid", "grid", "shape"),
    Spelling("scalars", "scalar", "records"),
    Spelling("ranges", "range", "records"),
    Spelling("aligned", "aligned", "value", "pointers"),
)
# The options of `disjoint` beside its pointers.
_PROOFS = ("premises", "formulas", "is_promised")
_MAPS = (
    Spelling("reshape", "regroup", "shape"),
    Spelling("coarsen", "divide", "shape"),
    Spelling("launch", "fixed", "record"),
)


class Guard(Model):
    """Code works with `all_conditions` and `all_launch_maps`, and builds one with `of`."""

    block: Dim3 | None = None
    grid: Dim3 | None = None
    scalars: tuple[FixedInteger, ...] = ()
    ranges: tuple[IntegerRange, ...] = ()
    aligned: tuple[Argument, ...] = Field(default=(), description="Pointers that are multiples of 16.")
    disjoint: tuple[DisjointPointer, ...] = ()
    premises: ForwardPremises | None = None
    formulas: FormulaText = Field(default="", description="Intervals that follow from the arguments and the geometry.")
    is_promised: bool = Field(default=False, description="The project promises that those pointers never overlap.")
    in_graphs: bool = Field(default=False, description="The project promises that it never edits a graph's nodes.")
    needs_order: bool = Field(default=False, description="It may not begin before the kernel before it has ended.")
    keeps_occupancy: bool = Field(default=False, description="No fewer blocks may be resident than of the original.")
    reshape: Dim3 | None = Field(default=None, description="The block shape that the variant is launched with.")
    coarsen: Dim3 | None = Field(default=None, description="What the grid is then divided by.")
    launch: FixedLaunch | None = Field(default=None, description="What takes the place of the launch's own geometry.")
    conditions: tuple[Named, ...] = Field(default=(), max_length=256, description="Those that have no field above.")
    launch_maps: tuple[Named, ...] = Field(default=(), max_length=16, description="Applied after those above.")

    @classmethod
    def of(cls, conditions: Iterable[Named], launch_maps: Iterable[Named], keeps_occupancy: bool) -> Self:
        (fields, others), (map_fields, other_maps) = folded(conditions, _CONDITIONS), folded(launch_maps, _MAPS)
        if disjoint := next((condition for condition in others if condition.name == "disjoint"), None):
            others.remove(disjoint)
            fields |= {
                "disjoint": disjoint.options["pointers"],
                **{n: disjoint.options[n] for n in _PROOFS if n in disjoint.options},
            }
        rest = {"keeps_occupancy": keeps_occupancy, "conditions": others, "launch_maps": other_maps}
        return cls.model_validate(fields | map_fields | rest)

    @property
    def all_conditions(self) -> list[Named]:
        options = self.model_dump(mode="json", exclude_defaults=True, include={"disjoint", *_PROOFS})
        disjoint = (
            [Named(name="disjoint", options={"pointers": options.pop("disjoint"), **options})] if self.disjoint else []
        )
        return [*unfolded(self, _CONDITIONS), *disjoint, *self.conditions]

    @property
    def all_launch_maps(self) -> list[Named]:
        return [*unfolded(self, _MAPS), *self.launch_maps]
