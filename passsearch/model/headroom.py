"""Estimates how far a kernel is from the GPU's memory or arithmetic limit."""

import math
from dataclasses import dataclass
from typing import Literal

from passsearch.model.workload import Workload
from passsearch.nvidia.limits import PEAKS, SECTOR_BYTES, WARP_SIZE, Peaks, peaks_of

Limit = Literal["memory", "arithmetic"]

_LAUNCH_MICROSECONDS = 1.0
# Over memory's rate, for data that fits the cache.
_CACHE_SPEED = 2
# Data so many times the cache's size comes from memory, whatever ran before.
_BEYOND_CACHE = 4
# No kernel reaches a nominal rate, so within this there are a few percent left at most.
_AT_LIMIT = 1.12
_AGREEMENT = 0.9


@dataclass(frozen=True)
class Floor:
    """The least time for a launch's work, if each byte moved once and nothing waited."""

    limit: Limit
    microseconds: float
    # Whether the card is known, and the sample leaves little room for a variant to do less work.
    is_firm: bool

    def distance(self, microseconds: float) -> float:
        """A measured time over the floor. Below 1, the estimate is wrong."""
        return microseconds / self.microseconds

    def is_reached(self, microseconds: float) -> bool:
        """Whether a search can count on there being little left to gain."""
        return self.is_firm and 1 <= self.distance(microseconds) <= _AT_LIMIT

    def words(self, microseconds: float) -> str:
        return distance_words(self.limit, self.distance(microseconds))


def distance_words(limit: Limit, distance: float) -> str:
    if distance < 1:
        return f"it is faster than the estimate of the GPU's {limit} limit, so its distance from that is unknown"
    if distance <= _AT_LIMIT:
        return f"by estimate, it runs at the GPU's {limit} limit"
    return f"by estimate, it takes {float(f'{distance:.2g}'):g} times as long as the GPU's {limit} limit allows"


def floor_of(work: Workload, gpu: str, arch: str) -> Floor | None:
    """From a sample of the user's own kernel. None where no card of the architecture is known."""
    if not (peaks := peaks_of(gpu, arch)):
        return None
    floors = _memory(work, peaks), *(_arithmetic(work, peaks, kind) for kind in ("single", "double"))
    highest = max(floors, key=lambda floor: floor.microseconds)
    return Floor(highest.limit, _LAUNCH_MICROSECONDS + highest.microseconds, highest.is_firm and gpu in PEAKS)


def _memory(work: Workload, peaks: Peaks) -> Floor:
    blocks = math.prod(work.grid)
    loaded = blocks * SECTOR_BYTES * work.block_sectors
    stored = blocks * SECTOR_BYTES * work.warps * work.warp["stored sectors"]
    moved, cache = min(loaded, work.recorded_bytes) + min(stored, work.written_bytes), peaks.cache_mib << 20
    # One block cannot show what the blocks share. If together they just cover the buffers, they share little.
    is_one_sweep = _AGREEMENT * max(loaded + stored, work.recorded_bytes) <= moved
    rate = 1e6 * peaks.terabytes_per_second * (_CACHE_SPEED if moved <= cache else 1)
    return Floor("memory", moved / rate, is_one_sweep and moved >= _BEYOND_CACHE * cache)


def _arithmetic(work: Workload, peaks: Peaks, kind: str) -> Floor:
    count, teraflops = work.warp[kind], peaks.single_teraflops if kind == "single" else peaks.double_teraflops
    operations = 2 * WARP_SIZE * count * work.warps * math.prod(work.grid)
    # ptxas folds many other operations into their neighbours.
    return Floor("arithmetic", operations / (1e6 * teraflops), work.warp[f"fused {kind}"] >= _AGREEMENT * count)
