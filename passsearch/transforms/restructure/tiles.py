"""Which of a loop's loads go through shared memory, and where each lies there."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from passsearch.analysis.affine import Form
from passsearch.analysis.control.flow import postorder
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.control.progressions import CountedLoop, Progression
from passsearch.analysis.uniformity import THREADS, Uniformity
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.formats.options.shared_layout import WIDEST_ACCESS
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Value, instructions_of
from passsearch.transforms.restructure.covering import ROOM_FOR_ARRAYS

POINTER_BYTES = 8
LEAST_TURNS, MOST_TURNS = 8, 256
# A thread holds what it has fetched in registers for a whole tile.
_MOST_FETCHES = 32


class Stream(NamedTuple):
    load: Value
    address: Progression


@dataclass(frozen=True)
class Tile:
    """Loads of one type and stride, which the same threads share. Each load has a row for each set of such threads."""

    streams: Sequence[Stream]
    size: int
    # Along which the threads of a block differ in these addresses, and into how many sets that parts them.
    axes: str
    owners: int

    @property
    def type(self) -> Type:
        return self.streams[0].load.type

    @property
    def stride(self) -> Form:
        return self.streams[0].address.stride

    @property
    def rows(self) -> int:
        return len(self.streams) * self.owners

    @property
    def is_along(self) -> bool:
        """Whether a row's elements are neighbours in memory. If not, those of neighbouring rows may be."""
        return abs(self.stride.constant or 0) == self.size

    @property
    def vector(self) -> int:
        """So many of a thread's loads lie side by side."""
        return math.gcd(len(self.streams), WIDEST_ACCESS // self.size)

    @property
    def is_by_rows(self) -> bool:
        """A thread with few loads reads several turns at once instead."""
        return self.is_along and self.vector * self.size < WIDEST_ACCESS

    def first_row(self, stream: int) -> tuple[int, int]:
        """With how far apart the owners' rows are."""
        run = 1 if self.is_by_rows else self.vector
        return stream // run * run * self.owners + stream % run, run

    def pitches(self, turns: int) -> tuple[int, int]:
        """The bytes from row to row, and from turn to turn. Padding keeps lanes apart in the banks."""
        if self.is_by_rows:
            return turns * self.size + WIDEST_ACCESS, self.size
        return self.size, self.rows * self.size + WIDEST_ACCESS * self.is_along

    def bytes(self, turns: int) -> int:
        row, turn = self.pitches(turns)
        return -(-max(row * self.rows, turn * turns) // WIDEST_ACCESS) * WIDEST_ACCESS


def find_tiles(module: Module, kernel: Value, block: Dim3, has_helpers: bool) -> tuple[CountedLoop, list[Tile]]:
    """Of the outermost loop with the most such loads."""
    graph = Graph(kernel)
    loops = find_loops(graph)
    uniformity, found = Uniformity(module, kernel, graph, loops), []
    for counted in filter(None, (CountedLoop.of(module, kernel, loop) for loop in loops)):
        is_outermost = counted.preheader not in postorder(counted.exit, graph.successors, set())
        if is_outermost and not any(uniformity.varies(limit) & THREADS for limit in counted.limits):
            tiles = _tiles(module, counted, uniformity, block)
            found.append((counted, [t for t in tiles if has_helpers or t.is_along or t.owners < math.prod(block)]))
    best = max(found, key=lambda entry: sum(len(tile.streams) for tile in entry[1]), default=None)
    if not (best and best[1]):
        raise DeclinedError(
            "no loop that a block's threads run alike has shared or strided loads from arrays known to be only read"
        )
    return best


def _tiles(module: Module, counted: CountedLoop, uniformity: Uniformity, block: Dim3) -> Iterator[Tile]:
    groups: dict[tuple[Type, Form, str], list[Stream]] = defaultdict(list)
    # A load under a branch may lie outside its array in the turns that skip it.
    always = (member for member in counted.blocks if counted.loop.graph.dominates(member, counted.latch))
    for load in (value for member in always for value in instructions_of(member) if value.op == Op.LOAD):
        size, address = module.stored_size(load.type), counted.progression(load.operand(0))
        is_plain = load.has_metadata("invariant.load") and size <= load.alignment and WIDEST_ACCESS % size == 0
        if is_plain and address and address.stride.terms:
            axes = "".join(axis for axis in AXES if f"tid.{axis}" in uniformity.varies(load.operand(0)))
            groups[load.type, address.stride, axes].append(Stream(load, address))
    for (of, stride, axes), streams in groups.items():
        if not any(uniformity.varies(value) & THREADS for value in counted.values_of(stride)):
            yield Tile(streams, module.stored_size(of), axes, math.prod(block[AXES.index(axis)] for axis in axes))


def tile_turns(tiles: Sequence[Tile], threads: int, most: int) -> int:
    """The most turns for which two of each tile fit, with the table of its rows."""
    for turns in (most >> halvings for halvings in range((most // LEAST_TURNS).bit_length())):
        size = sum(2 * tile.bytes(turns) + POINTER_BYTES * tile.rows + 2 * WIDEST_ACCESS for tile in tiles)
        fetches = sum(-(-tile.rows * turns // threads) for tile in tiles)
        if size <= ROOM_FOR_ARRAYS and fetches <= _MOST_FETCHES:
            return turns
    raise DeclinedError("its tiles do not fit into shared memory and registers")
