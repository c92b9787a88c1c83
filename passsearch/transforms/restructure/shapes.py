"""Lists a kernel's tile shapes, drops those that cannot fit, and ranks the rest before any is compiled."""

import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from passsearch.analysis.banks import warp_wavefronts
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_BLOCK_THREADS
from passsearch.formats.named import AXES
from passsearch.formats.options.shared_layout import WIDEST_ACCESS
from passsearch.guard.launch_maps import Cover
from passsearch.nvidia.limits import (
    CACHE_BYTES_PER_CYCLE,
    MAX_THREAD_REGISTERS,
    SCHEDULERS,
    SECTOR_BYTES,
    WARP_SIZE,
    limits_of,
    multiprocessor_count,
    resident_blocks,
)
from passsearch.transforms.restructure.covering import ROOM_FOR_ARRAYS, tile_obstacle
from passsearch.transforms.restructure.jam import MOST_COPIES, keeps_warps
from passsearch.transforms.restructure.lockstep import MOST_INSTRUCTIONS
from passsearch.transforms.restructure.profile import Profile, Visit
from passsearch.transforms.restructure.restructuring import Company
from passsearch.transforms.restructure.tiles import LEAST_TURNS

_FACTORS = (1, 2, 4, 8, 16)
_EXTENTS = (*_FACTORS, 32, 64, 128, 256)
_LINE_BYTES, _FAR = 128, 4096
# Registers: what any thread needs, and for how many turns ahead it holds a loop's loads.
_BUSY_REGISTERS, _IN_FLIGHT = 16, 2
# In cycles: a thread's start and end, one wait for memory, and one step of a chain of arithmetic.
_LIFE, _WAIT, _STEP = 20, 400, 4
# However short they are, an H100 starts no more than one block in 0.61 ns. This is that, for each multiprocessor.
_BLOCK_START = 140
# The turns whose loads are under way together, in an unrolled loop and in a staged one.
_UNROLLED, _STAGED = 8, 64
_FETCH_INSTRUCTIONS = 6
_ONE: Dim3 = (1, 1, 1)


class Shape(NamedTuple):
    copies: Dim3
    run: int
    block: Dim3
    is_staged: bool = False
    helpers: int = 1

    @property
    def tile(self) -> Dim3:
        x, y, z = (copies * threads for copies, threads in zip(self.copies, self.block, strict=True))
        return x, y, z

    def stages(self, visit: Visit) -> bool:
        """Without helpers, nothing is gained on a load that is a thread's own and strides from turn to turn."""
        is_own = _along(visit.axes, self.block) == math.prod(self.block)
        return self.is_staged and visit.can_be_staged and (self.helpers > 1 or visit.is_along or not is_own)


class Ranking:
    def __init__(self, profile: Profile, company: Company, grid: Dim3, block: Dim3, arch: str) -> None:
        self._profile, self._company, self._block, self._arch = profile, company, block, arch
        self._totals = [blocks * threads for blocks, threads in zip(grid, block, strict=True)]
        self._free = [axis in profile.axes and total > 1 for axis, total in zip(AXES, self._totals, strict=True)]

    def ranked(self) -> list[tuple[float, Shape]]:
        """With the predicted speed-up over the kernel's own shape, the best first."""
        own = Shape(_ONE, 1, self._block)
        cycles = {shape: self._cycles(shape) for shape in self._shapes() if shape != own and self._is_legal(shape)}
        plain = self._cycles(own) or math.inf
        gains = ((plain / time, shape) for shape, time in cycles.items() if time)
        # Of equals, wide blocks read memory in longer runs.
        return sorted(gains, key=lambda pair: (-pair[0], -pair[1].block[0]))

    def _shapes(self) -> Iterator[Shape]:
        can_stage = not self._company and any(visit.can_be_staged for visit in self._profile.visits)
        for x, y, z in itertools.product(*(_FACTORS if is_free else (1,) for is_free in self._free)):
            for run, block in itertools.product(self._runs(x), self._blocks((x, y, z))):
                if math.prod(block) >= WARP_SIZE:
                    yield Shape((x, y, z), run, block)
                if can_stage and math.prod(block) >= 2 * WARP_SIZE:
                    yield Shape((x, y, z), run, block, is_staged=True)
                elif can_stage and x * y * z == 1 and block[2] == 1:
                    yield Shape(_ONE, 1, block, is_staged=True, helpers=256 // math.prod(block))

    def _runs(self, copies: int) -> list[int]:
        """Neighbours are of use as far as their accesses merge. Threads a block apart keep a warp's accesses whole."""
        sizes = (visit.size for visit in self._profile.visits if visit.strides[0] == visit.size)
        return sorted({1, *(math.gcd(copies, WIDEST_ACCESS // size or 1) for size in sizes)})

    def _blocks(self, copies: Dim3) -> list[Dim3]:
        if self._company:
            return list(dict.fromkeys([Cover(copies=copies).new_block(self._block), self._block]))
        extents = [_EXTENTS if free else [old] for free, old in zip(self._free, self._block, strict=True)]
        sizes = (16, 32, 128, 256) if copies == _ONE else (128, 256)
        shapes = ((x, y, z) for x, y, z in itertools.product(*extents) if x * y * z in sizes)
        return [shape for shape in shapes if (shape[0] >= 8 or not self._free[0]) and (shape[2] <= 2 or shape[1] == 1)]

    def _is_legal(self, shape: Shape) -> bool:
        count, joined = math.prod(shape.copies), math.prod(shape.tile) // math.prod(self._block)
        if count > MOST_COPIES or count * self._profile.length > MOST_INSTRUCTIONS // 3:
            return False
        if self._company.has_warp_operations and not keeps_warps(self._block, shape.block, shape.run):
            return False
        if shape.is_staged and not any(map(shape.stages, self._profile.visits)):
            return False
        if self._profile.has_dynamic_shared_memory and shape.tile != self._block:
            return False
        is_oversized = any(tile >= 2 * total for tile, total in zip(shape.tile, self._totals, strict=True))
        fits = joined * self._profile.shared_bytes <= ROOM_FOR_ARRAYS and math.prod(shape.block) <= MAX_BLOCK_THREADS
        return fits and not is_oversized and not tile_obstacle(self._company, self._block, shape.tile)

    def _cycles(self, shape: Shape) -> float | None:
        """Of the busiest multiprocessor. None where registers or shared memory run out."""
        profile, threads = self._profile, math.prod(shape.block)
        warps, all_warps = -(-threads // WARP_SIZE), -(-threads * shape.helpers // WARP_SIZE)
        issued: float = _LIFE + sum(runs * _along(axes, shape.copies) for axes, runs in profile.operations.items())
        registers = _BUSY_REGISTERS + sum(n * _along(axes, shape.copies) for axes, n in profile.held.items())
        shared, wavefronts, traffic = profile.shared_bytes * math.prod(shape.tile) // math.prod(self._block), 0.0, 0.0
        longest = max(profile.visits.values(), default=0) if profile.has_loops else None
        for visit, runs in profile.visits.items():
            count, elements = _along(visit.axes, shape.copies), _along(visit.axes, shape.tile)
            is_staged = shape.stages(visit)
            merged, fronts = _request(visit, shape.run, shape.block[:2], is_staged)
            issued += runs * count / merged
            wavefronts += runs * count / merged * fronts
            registers += _IN_FLIGHT * count * -(-visit.size // 4) * (visit.is_load and runs == longest)
            if is_staged:
                shared += 2 * LEAST_TURNS * elements * visit.size
                issued += runs * elements * _FETCH_INSTRUCTIONS / threads / shape.helpers
                wavefronts += runs * elements * 3 / threads
            if not visit.is_shared:
                is_dense = visit.is_along or visit.size in visit.strides
                traffic += runs * elements * (visit.size if is_dense else max(visit.size, SECTOR_BYTES))
        resident = resident_blocks(limits_of(self._arch), threads * shape.helpers, registers, shared)
        if registers > MAX_THREAD_REGISTERS or shared > max(ROOM_FOR_ARRAYS, profile.shared_bytes) or not resident:
            return None
        blocks = math.prod(-(-total // tile) for total, tile in zip(self._totals, shape.tile, strict=True))
        own_blocks = -(-blocks // multiprocessor_count(self._arch))
        waiting = _WAIT * max(1, profile.waits / (_STAGED if shape.is_staged else _UNROLLED))
        limits = (
            own_blocks * warps * issued / min(SCHEDULERS, min(resident, own_blocks) * all_warps),
            own_blocks * warps * wavefronts,
            own_blocks * _BLOCK_START,
            own_blocks * traffic / CACHE_BYTES_PER_CYCLE,
            -(-own_blocks // resident) * (waiting + max(issued, _STEP * profile.waits)),
        )
        return math.hypot(*limits)


def _along(axes: str, extents: Dim3) -> int:
    return math.prod(extents[AXES.index(axis)] for axis in axes)


@cache
def _request(visit: Visit, run: int, block: tuple[int, int], is_staged: bool) -> tuple[int, int]:
    """How many of a thread's accesses merge into one, and the wavefronts that this one takes for a warp."""
    most = WIDEST_ACCESS // visit.size or 1
    merged = min(run, most) if visit.strides[0] == visit.size else most if visit.is_along and visit.is_load else 1
    lane = np.arange(WARP_SIZE)
    indices = lane % block[0] * run, lane // block[0] % block[1], lane // (block[0] * block[1])
    strides = (_FAR * 33**axis if stride is None else stride for axis, stride in enumerate(visit.strides))
    offsets = np.asarray(sum(index * stride for index, stride in zip(indices, strides, strict=True)))
    if is_staged:
        return most, -(-len(set(offsets.tolist())) * WIDEST_ACCESS // _LINE_BYTES)
    if visit.is_shared:
        return merged, warp_wavefronts(offsets - offsets.min(), min(merged * visit.size, WIDEST_ACCESS))
    return merged, len(set((offsets // _LINE_BYTES).tolist()))
