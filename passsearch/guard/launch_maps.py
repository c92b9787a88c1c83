"""The grid, block and shared memory that a variant is launched with, from those of the application's launch."""

import math
import operator
from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple

from passsearch.formats.blobs import digest
from passsearch.formats.document import Dim3, Extent
from passsearch.formats.guard import GRID_LIMITS, SMALL_LIMIT, FixedLaunch, Shape
from passsearch.formats.named import AXES
from passsearch.guard.reasons import Reason
from passsearch.guard.rule import Rule


class Geometry(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0


class LaunchMap(Rule):
    """Its C++ changes `launch`, and is false where the original must run."""

    KINDS: ClassVar[dict[str, type["LaunchMap"]]] = {}
    MOVES_THREADS: ClassVar[bool] = True

    def apply(self, launch: Geometry) -> Geometry | None:
        raise NotImplementedError

    def new_block(self, block: Dim3) -> Dim3:
        """It may depend on nothing else."""
        return block

    def words(self) -> str:
        return "the new shape divides the launch"

    def reason(self) -> str:
        return Reason.SHAPE

    @property
    def tag(self) -> str:
        """Tells apart trials that have one machine code."""
        return digest(str(self.stored), 8)


def mapped(maps: Iterable[LaunchMap], launch: Geometry) -> Geometry | None:
    for launch_map in maps:
        if not (changed := launch_map.apply(launch)):
            return None
        launch = changed
    return launch


def mapped_block(maps: Iterable[LaunchMap], block: Dim3) -> Dim3:
    for launch_map in maps:
        block = launch_map.new_block(block)
    return block


class _AxisByAxis(LaunchMap, Shape):
    def cpp(self) -> str:
        places = zip(AXES, self.extents, GRID_LIMITS, strict=True)
        return " && ".join(f"{self.NAME}(launch.grid.{a}, launch.block.{a}, {n}, {limit})" for a, n, limit in places)

    def apply(self, launch: Geometry) -> Geometry | None:
        axes = zip(launch.grid, launch.block, self.extents, GRID_LIMITS, strict=True)
        x, y, z = (
            self._blocks(blocks, threads, n, limit) if blocks <= limit else 0 for blocks, threads, n, limit in axes
        )
        return launch._replace(grid=(x, y, z), block=self.new_block(launch.block)) if x and y and z else None

    @staticmethod
    def _blocks(blocks: int, threads: int, extent: int, limit: int) -> int:
        """0 where there is no such launch."""
        raise NotImplementedError

    @property
    def tag(self) -> str:
        return "".join(f"x{extent}" for extent in self.extents)


class Regroup(_AxisByAxis):
    """Exactly the same threads, in blocks of this shape."""

    NAME = "regroup"
    SUPPORT = """
bool regroup(unsigned& blocks, unsigned& threads, unsigned wanted, uint64_t limit) {
  const uint64_t total = uint64_t(blocks) * threads;
  if (blocks > limit || total % wanted || total / wanted > limit) return false;
  blocks = unsigned(total / wanted);
  threads = wanted;
  return true;
}"""

    def new_block(self, block: Dim3) -> Dim3:
        return self.extents

    @staticmethod
    def _blocks(blocks: int, threads: int, extent: int, limit: int) -> int:
        count, rest = divmod(blocks * threads, extent)
        return 0 if rest or count > limit else count


class Divide(_AxisByAxis):
    """So many times fewer blocks."""

    NAME = "divide"
    SUPPORT = """
bool divide(unsigned& blocks, unsigned, unsigned factor, uint64_t limit) {
  if (blocks > limit || blocks % factor) return false;
  blocks /= factor;
  return true;
}"""

    @staticmethod
    def _blocks(blocks: int, threads: int, extent: int, limit: int) -> int:
        return 0 if blocks % extent else blocks // extent


class Cover(LaunchMap):
    """Blocks of this shape, each of whose threads stands for so many, as many as cover the launch's threads.

    The last block along an axis may reach beyond them. The variant learns by how much from the size of its dynamic
    shared memory, which holds a digit for each axis. So it needs no further argument.
    """

    NAME = "cover"
    SUPPORT = """
bool cover(unsigned& blocks, unsigned& threads, unsigned wanted, unsigned copies, uint64_t limit, size_t& shared,
           size_t& place) {
  const uint64_t total = uint64_t(blocks) * threads;
  const unsigned old = threads;
  threads = wanted ? wanted : old % copies ? old : old / copies;
  const unsigned tile = threads * copies;
  if (tile == old) return true;
  const uint64_t count = (total + tile - 1) / tile;
  if (blocks > limit || count > limit || count * tile > 0x7fffffff) return false;
  unsigned unit = tile;
  for (unsigned rest = old; rest;) {
    const unsigned next = unit % rest;
    unit = rest, rest = next;
  }
  shared = (place == 1 ? 0 : shared) + (count * tile - total) / unit * place;
  place *= tile / unit;
  blocks = unsigned(count);
  return true;
}"""
    copies: Dim3 = (1, 1, 1)
    block: Dim3 | None = None

    def new_block(self, block: Dim3) -> Dim3:
        x, y, z = (old if old % n else old // n for old, n in zip(block, self.copies, strict=True))
        return self.block or (x, y, z)

    def tile(self, block: Dim3) -> Dim3:
        """The threads that a new block stands for."""
        x, y, z = map(operator.mul, self.new_block(block), self.copies)
        return x, y, z

    def apply(self, launch: Geometry) -> Geometry | None:
        grid, shared, place = list(launch.grid), launch.shared_bytes, 1
        for axis, (old, tile, limit) in enumerate(zip(launch.block, self.tile(launch.block), GRID_LIMITS, strict=True)):
            if tile != old:
                total, unit = grid[axis] * old, math.gcd(old, tile)
                count = -(-total // tile)
                if max(grid[axis], count) > limit or count * tile > SMALL_LIMIT:
                    return None
                shared = shared * (place > 1) + (count * tile - total) // unit * place
                grid[axis], place = count, place * tile // unit
        return Geometry((grid[0], grid[1], grid[2]), self.new_block(launch.block), shared)

    def cpp(self) -> str:
        axes = zip(AXES, self.block or (0, 0, 0), self.copies, GRID_LIMITS, strict=True)
        calls = (
            f"cover(launch.grid.{a}, launch.block.{a}, {w}, {n}, {limit}, launch.shared, place)"
            for a, w, n, limit in axes
        )
        return f"[&] {{ size_t place = 1; return {' && '.join(calls)}; }}()"

    def words(self) -> str:
        return "the launch has under 2\N{SUPERSCRIPT THREE}\N{SUPERSCRIPT ONE} threads along each axis"


class Widen(LaunchMap):
    """Uses an axis of the grid or the block that the launch leaves at 1."""

    NAME = "widen"
    part: Literal["grid", "block"]
    axis: Literal["x", "y", "z"]
    extent: Extent

    def new_block(self, block: Dim3) -> Dim3:
        return self._widened(block) if self.part == "block" else block

    def apply(self, launch: Geometry) -> Geometry | None:
        if getattr(launch, self.part)[AXES.index(self.axis)] > 1:
            return None
        grid = self._widened(launch.grid) if self.part == "grid" else launch.grid
        return launch._replace(grid=grid, block=self.new_block(launch.block))

    def cpp(self) -> str:
        extent = f"launch.{self.part}.{self.axis}"
        return f"{extent} == 1u && ({extent} = {self.extent}u)"

    def words(self) -> str:
        return f"the grid has one block along {self.axis}" if self.part == "grid" else ""

    def _widened(self, extents: Dim3) -> Dim3:
        x, y, z = (self.extent if axis == self.axis else old for axis, old in zip(AXES, extents, strict=True))
        return x, y, z


class WithoutShared(LaunchMap):
    """The variant has a static array in place of just so much dynamic shared memory."""

    NAME = "without-shared"
    MOVES_THREADS = False
    size: Extent

    def apply(self, launch: Geometry) -> Geometry | None:
        return launch._replace(shared_bytes=0) if launch.shared_bytes == self.size else None

    def cpp(self) -> str:
        return f"launch.shared == {self.size}u && (launch.shared = 0, true)"

    def words(self) -> str:
        return f"the launch has {self.size} bytes of dynamic shared memory"


class Fixed(LaunchMap, FixedLaunch):
    """One launch in place of the application's, which conditions must then pin down."""

    NAME = "fixed"

    def apply(self, launch: Geometry) -> Geometry:
        return Geometry(self.grid, self.block, self.shared_bytes)

    def new_block(self, block: Dim3) -> Dim3:
        return self.block

    def cpp(self) -> str:
        return f"(launch = Launch{{dim3{self.grid}, dim3{self.block}, {self.shared_bytes}}}, true)"

    def words(self) -> str:
        return ""

    @property
    def tag(self) -> str:
        return digest(self.model_dump_json(), 8)
