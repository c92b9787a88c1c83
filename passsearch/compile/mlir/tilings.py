"""Chooses the tilings of a linalg kernel that are lowered for a search.

No GPU is known yet, so they are ranked by a rough count of cycles on a large one. The search's timings decide.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from passsearch.compile.mlir.nests import Nest
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_SHARED_BYTES
from passsearch.formats.options.tiling import Tiling
from passsearch.nvidia.limits import MULTIPROCESSOR_REGISTERS, WARP_SIZE

_KEPT, _KEPT_WITHOUT_SHARED = 26, 6
_THREADS = (128, 256, 512)
_MOST_OWN, _MOST_OWN_ALONG_ONE, _SHAPES_OF_A_COUNT = 64, 16, 3
# Turns of a whole reduction in one tile.
_TURNS = (8, 16, 32, 128, 256, 1024)
# Beyond the last three dimensions, a block has one point.
_TILED_DIMENSIONS = 3
_SHARED_BUDGET = MAX_SHARED_BYTES * 3 // 4
_MULTIPROCESSORS, _LANES, _BUSY_THREADS, _SPARE_REGISTERS = 128, 128, 512, 40
# In issue slots of one lane.
_SHARED_LOAD, _CACHED_LOAD, _FETCH, _BARRIERS = 1.5, 4.0, 10.0, 60.0
_STRIDED, _REPEAT_COST = 8, 1.15

_Sizes = tuple[int, ...]


def promising_tilings(extents: _Sizes, nests: Sequence[Nest]) -> list[Tiling]:
    """The likeliest first."""
    costs = {tiling: cost for tiling in _tilings(extents, nests) if (cost := _cycles(tiling, nests)) < math.inf}
    # The count errs alike on similar tilings, so each of them makes the next wait.
    repeats = Counter[object]()
    for tiling in sorted(costs, key=costs.__getitem__):
        for likeness in (
            (tiling.each, bool(tiling.depth), tiling.helpers),
            (tiling.tile, tiling.each, bool(tiling.depth)),
        ):
            costs[tiling] *= _REPEAT_COST ** repeats[likeness]
            repeats[likeness] += 1
    ranked = sorted(costs, key=costs.__getitem__)
    promoted = [tiling for tiling in ranked if tiling.depth][:_KEPT]
    direct = [tiling for tiling in ranked if not tiling.depth][: _KEPT_WITHOUT_SHARED if promoted else _KEPT]
    best = sorted((*promoted, *direct), key=costs.__getitem__)
    return [*best, *(tiling.replace(vectors=False) for tiling in best[:2])]


def _tilings(extents: _Sizes, nests: Sequence[Nest]) -> Iterator[Tiling]:
    has_dealt = any(len(nest.parallel) > len(extents) for nest in nests)
    owned = [nest for nest in nests if len(nest.parallel) == len(extents) and nest.streamed]
    depths = sorted({_depth(nest, turns) for nest in owned for turns in _TURNS})
    # Where a point has much work, few points keep a block busy, and helpers make up its threads.
    takes_helpers = has_dealt or (len(extents) == 1 and bool(owned))
    eaches = _shapes(extents, 1 if takes_helpers else _MOST_OWN, _MOST_OWN_ALONG_ONE)
    for each in _sharing_most(eaches, owned):
        left = tuple(-(-extent // size) for extent, size in zip(extents, each, strict=True))
        blocks = list(_shapes(left, max(_THREADS), max(_THREADS)))
        # A small kernel fills no block.
        counts = {*_THREADS, max(map(math.prod, blocks))}
        for owners in blocks:
            count, tile = math.prod(owners), tuple(a * b for a, b in zip(owners, each, strict=True))
            helpers = sorted(n // count for n in counts if n == count or (takes_helpers and n > count))
            for times, depth in itertools.product(helpers, (0, *depths)):
                if math.prod(owners[:-2]) * times <= MAX_BLOCK_DEPTH:
                    yield Tiling(extents=extents, tile=tile, each=each, depth=depth, helpers=times)


def _sharing_most(shapes: Iterable[_Sizes], nests: Sequence[Nest]) -> list[_Sizes]:
    """For each count of a thread's points, the shapes that load the least."""

    def loads(each: _Sizes) -> tuple[float, _Sizes]:
        return sum(_loads(nest, each, _turns_of_tile(nest, each, 1), True) for nest in nests), each

    groups = itertools.groupby(sorted(shapes, key=math.prod), key=math.prod)
    return [each for _, group in groups for each in sorted(group, key=loads)[:_SHAPES_OF_A_COUNT]]


def _turns_of_tile(nest: Nest, sizes: _Sizes, depth: int) -> list[int]:
    turns, outermost = nest.with_leading(sizes, nest.turns), nest.reductions[0]
    turns[outermost] = min(depth, turns[outermost])
    return turns


def _depth(nest: Nest, turns: int) -> int:
    outermost, *inner = (nest.turns[loop] for loop in nest.reductions)
    return min(outermost, 1 << max(1, turns // math.prod(inner)).bit_length() - 1)


def _shapes(extents: _Sizes, most: int, most_along_one: int) -> Iterator[_Sizes]:
    """Powers of two that reach less than twice as far as the extents."""
    powers = [1 << power for power in range(most_along_one.bit_length())]
    sizes = [[size for size in powers if size < 2 * extent] for extent in extents[-_TILED_DIMENSIONS:]]
    shapes = itertools.product(*[[1]] * (len(extents) - len(sizes)), *sizes)
    return (shape for shape in shapes if math.prod(shape) <= most)


def _cycles(tiling: Tiling, nests: Sequence[Nest]) -> float:
    threads, work, shared = math.prod(tiling.block), 0.0, 0
    for nest in nests:
        turns = nest.with_leading(tiling.tile, nest.turns)
        if len(nest.parallel) > len(tiling.extents) or not nest.streamed:
            is_owned = len(nest.parallel) == len(tiling.extents)
            waste = _run_cost(tiling.each[-1]) * _row_cost(tiling) if is_owned else 1
            work += math.prod(turns) * len(nest.operands) * _CACHED_LOAD * waste
            continue
        outermost, turns = nest.reductions[0], _turns_of_tile(nest, tiling.tile, tiling.depth or 1)
        slots = _owners_slots(tiling, nest, turns)
        if tiling.depth:
            shapes = [(operand.shape(turns), operand.element_bytes) for operand in nest.streamed]
            shared = max(shared, sum(math.prod(shape) * size for shape, size in shapes))
            # A short row wastes part of each sector.
            slots += sum(_FETCH * math.prod(shape) * (1 + 8 / (shape[-1] * size)) for shape, size in shapes)
            slots += _BARRIERS * threads
        work += slots * nest.turns[outermost] / turns[outermost]
    registers = 2 * math.prod(tiling.each) + _SPARE_REGISTERS
    resident = min(MULTIPROCESSOR_REGISTERS // (registers * threads), 4 * MAX_SHARED_BYTES // max(shared, 1))
    if shared > _SHARED_BUDGET or not resident:
        return math.inf
    waves = -(-math.prod(tiling.blocks) // _MULTIPROCESSORS)
    return waves * work / _LANES / math.sqrt(min(1, min(waves, resident) * threads / _BUSY_THREADS))


def _owners_slots(tiling: Tiling, nest: Nest, turns: Sequence[int]) -> float:
    """For these turns of a block."""
    loads = _loads(nest, tiling.each, turns, bool(tiling.depth)) * _row_cost(tiling)
    lanes = -(-math.prod(tiling.owners) // WARP_SIZE) * WARP_SIZE
    return lanes * (math.prod(nest.with_leading(tiling.each, turns)) + loads)


def _loads(nest: Nest, each: _Sizes, turns: Sequence[int], is_shared: bool) -> float:
    """What one thread's cost."""
    own, along_warp, total = nest.with_leading(each, turns), nest.parallel[-1], 0.0
    for operand in nest.streamed:
        cost = _SHARED_LOAD if is_shared else _CACHED_LOAD
        if any(loop == along_warp for loop, _ in operand.subscripts[-1]):
            cost *= _run_cost(each[-1])
        elif operand.uses(along_warp) and not is_shared:
            cost *= _STRIDED
        total += cost * math.prod(operand.shape(own))
    return total


def _run_cost(points: int) -> float:
    """Runs that are over 16 bytes apart meet in the banks, and shorter ones take more instructions."""
    return math.sqrt(max(points / 4, 4 / points))


def _row_cost(tiling: Tiling) -> float:
    """A warp that lies across rows meets itself in the banks, and in more segments."""
    return math.sqrt(max(1, min(WARP_SIZE, tiling.extents[-1]) / tiling.tile[-1]))
