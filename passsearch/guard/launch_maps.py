"""The grid, block and shared memory that a variant is launched with, from those of the application's launch."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from passsearch.formats.blobs import digest
from passsearch.formats.document import Dim3
from passsearch.formats.guard import GRID_LIMITS, FixedLaunch, Shape
from passsearch.formats.named import AXES
from passsearch.guard.rule import Rule


class Geometry(NamedTuple):
    grid: Dim3
    block: Dim3
    shared_bytes: int = 0


class LaunchMap(Rule):
    """Its C++ changes `launch`, and is false where the original must run."""

    KINDS: ClassVar[dict[str, type["LaunchMap"]]] = {}

    def apply(self, launch: Geometry) -> Geometry | None:
        raise NotImplementedError

    def new_block(self, block: Dim3) -> Dim3:
        """It may depend on nothing else."""
        return block

    def words(self) -> str:
        return "the new shape divides the launch"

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
