"""Where each part of a `__shared__` array goes. A recipe stores the map itself, so a release build solves nothing."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from passsearch.formats.document import Model
from passsearch.formats.guard import MAX_SHARED_BYTES

WIDEST_ACCESS = 16

Size = Annotated[int, Field(ge=1, le=MAX_SHARED_BYTES)]
Bits = Annotated[int, Field(ge=0, le=15)]
Wavefronts = Annotated[float, Field(ge=0)]


class Permutation(Model):
    """Each `rows` by `columns` matrix is stored column by column. A cell is a `run` of units that stay together."""

    rows: Size
    columns: Size
    run: Size = 1


class Swizzle(Model):
    """`i ^ ((i >> shift) & (((1 << bits) - 1) << base))`"""

    bits: Bits
    base: Bits
    shift: Bits

    @property
    def mask(self) -> int:
        return ((1 << self.bits) - 1) << self.base


class Padding(Model):
    """A `gap` of unused units after every `row`."""

    row: Size
    gap: Size


class SharedLayout(Model):
    """A map on the flat index of an array's `unit`-byte parts: the permutation, then the swizzle or the padding."""

    array: Annotated[int, Field(ge=0, description="Its place among the kernel's shared variables.")]
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_]{1,80}$")]
    shape: Annotated[tuple[Size, ...], Field(max_length=16)]
    element: Annotated[Size, Field(description="The bytes of a declared element.")]
    unit: Size
    permutation: Permutation | None = None
    swizzle: Swizzle | None = None
    padding: Padding | None = None
    wavefronts: tuple[Wavefronts, Wavefronts] | None = Field(
        default=None, description="What the bank model gave for a warp's access, before and after. Only for reading."
    )

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.old_bytes > MAX_SHARED_BYTES:
            raise ValueError(f"a static shared array has at most {MAX_SHARED_BYTES} bytes")
        if WIDEST_ACCESS % self.unit or self.old_bytes % self.unit:
            raise ValueError(f"the unit must divide both {WIDEST_ACCESS} and the array's size")
        if self.swizzle and self.padding:
            raise ValueError("a swizzle and a padding exclude each other")
        if (turn := self.permutation) and self.count % (turn.rows * turn.columns * turn.run):
            raise ValueError("the permutation's matrix does not divide the array")
        return self

    @property
    def old_bytes(self) -> int:
        return math.prod(self.shape) * self.element

    @property
    def count(self) -> int:
        return self.old_bytes // self.unit

    @property
    def granule(self) -> int:
        """The bytes of the widest aligned access that stays whole and aligned."""
        runs = [WIDEST_ACCESS]
        runs += [self.permutation.run] if self.permutation else []
        runs += [1 << self.swizzle.base] if self.swizzle else []
        runs += [self.padding.row, self.padding.gap] if self.padding else []
        return math.gcd(WIDEST_ACCESS, self.unit * math.gcd(*runs))

    def place(self, index: Any) -> Any:
        """Of an integer, or of an array of them."""
        if turn := self.permutation:
            row, column = index // (turn.columns * turn.run) % turn.rows, index // turn.run % turn.columns
            index = index + turn.run * (column * (turn.rows - 1) - row * (turn.columns - 1))
        if self.swizzle:
            index = index ^ ((index >> self.swizzle.shift) & self.swizzle.mask)
        if self.padding:
            index = index + index // self.padding.row * self.padding.gap
        return index

    def checked_bytes(self) -> int:
        """The new size. Raises ValueError unless every part has a place of its own."""
        places = set(map(self.place, range(self.count)))
        if len(places) < self.count:
            raise ValueError(f"the layout gives two parts of {self.name} one place")
        return int(max(places) + 1) * self.unit

    def summary(self) -> str:
        steps = {"transposed": self.permutation, "swizzled": self.swizzle, "padded": self.padding}
        return f"{self.name} {' and '.join(name for name, step in steps.items() if step) or 'unchanged'}"
