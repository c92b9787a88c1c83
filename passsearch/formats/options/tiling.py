"""How a linalg kernel's points are dealt to blocks and threads: in a plain build, and by a tiling."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from passsearch.formats.document import Dim3, Model
from passsearch.formats.guard import GRID_LIMITS, MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, SMALL_LIMIT, FixedLaunch

MAX_RANK = 6
MOST_POINTS_A_THREAD = 128
_STOCK_THREADS, _WARP = 256, 32

Size = Annotated[int, Field(ge=1, le=SMALL_LIMIT)]
Sizes = Annotated[tuple[Size, ...], Field(min_length=1, max_length=MAX_RANK)]


class Axes(NamedTuple):
    """The dimensions that each of x, y and z counts through, the slowest first."""

    x: range
    y: range = range(0)
    z: range = range(0)

    @classmethod
    def of(cls, counts: Sequence[int]) -> "Axes":
        """x has the last dimension, y the one before and z the rest. Where y or z is too short, x has all."""
        rank = len(counts)
        apart = cls(range(rank)[-1:], range(rank)[-2:-1], range(rank)[:-2])
        return (
            apart
            if all(n <= most for n, most in zip(apart.sizes(counts), GRID_LIMITS, strict=True))
            else cls(range(rank))
        )

    def sizes(self, counts: Sequence[int]) -> Dim3:
        x, y, z = (math.prod(counts[dimension] for dimension in axis) for axis in self)
        return x, y, z


def stock_launch(extents: Sequence[int]) -> FixedLaunch:
    """A thread for each point."""
    axes = Axes.of(extents)
    x, y, z = axes.sizes(extents)
    width = min(_WARP, _power_of_two_from(x)) if axes.y else _STOCK_THREADS // 2
    height = min(_STOCK_THREADS // width, _power_of_two_from(y))
    return FixedLaunch(grid=(-(-x // width), -(-y // height), z), block=(width, height, 1))


def _power_of_two_from(number: int) -> int:
    return 1 << (number - 1).bit_length()


class Tiling(Model):
    # Of the parallel dimensions that all of the kernel's operations share. The launches follow from them.
    extents: Sizes
    # A block's points along each, and a thread's.
    tile: Sizes
    each: Sizes
    # The turns of a reduction whose inputs wait in shared memory at once. With 0, none do.
    depth: Annotated[int, Field(ge=0, le=1024)] = 0
    # So many times the threads fetch those, and work on operations that have further parallel dimensions.
    helpers: Annotated[int, Field(ge=1, le=MAX_BLOCK_DEPTH)] = 1
    vectors: bool = True

    @model_validator(mode="after")
    def _launchable(self) -> Self:
        if not len(self.extents) == len(self.tile) == len(self.each):
            raise ValueError("extents, tile and each need equally many numbers")
        if any(size % own for size, own in zip(self.tile, self.each, strict=True)):
            raise ValueError("each must divide tile")
        if math.prod(self.each) > MOST_POINTS_A_THREAD:
            raise ValueError(f"a thread takes at most {MOST_POINTS_A_THREAD} points")
        if math.prod(self.block) > MAX_BLOCK_THREADS or self.block[2] > MAX_BLOCK_DEPTH:
            raise ValueError(f"a block has at most {MAX_BLOCK_THREADS} threads, and {MAX_BLOCK_DEPTH} along z")
        if math.prod(self.extents) > SMALL_LIMIT:
            raise ValueError(f"a kernel has at most {SMALL_LIMIT} points")
        return self

    @property
    def blocks(self) -> list[int]:
        """Along each dimension."""
        return [-(-extent // size) for extent, size in zip(self.extents, self.tile, strict=True)]

    @property
    def owners(self) -> list[int]:
        """A block's threads that have points of their own, along each dimension."""
        return [size // own for size, own in zip(self.tile, self.each, strict=True)]

    @property
    def block(self) -> Dim3:
        x, y, z = Axes.of(self.owners).sizes(self.owners)
        return x, y, z * self.helpers

    @property
    def launch(self) -> FixedLaunch:
        return FixedLaunch(grid=Axes.of(self.blocks).sizes(self.blocks), block=self.block)
