"""A launch's time from first principles: the slowest of what a multiprocessor must do and wait for."""

import math
from dataclasses import dataclass

from passsearch.model.workload import Workload
from passsearch.nvidia.limits import (
    CACHE_BYTES_PER_CYCLE,
    MULTIPROCESSORS,
    SCHEDULERS,
    SECTOR_BYTES,
    modelled,
    multiprocessor_count,
    resident_blocks,
)

_WITH_FAST_DOUBLES = frozenset({70, 80, 90, 100})
_LINES_PER_CYCLE = 2
_CYCLES_PER_MICROSECOND = 1750
# In cycles.
_LAUNCH, _BLOCK_START, _BLOCK_TURNOVER, _CACHE_HIT, _CACHE_MISS = 2000, 80, 600, 40, 350
# A multiprocessor's share, in bytes a cycle.
_MEMORY_RATE = 14
# Limits overlap in part. This is the order of the norm that joins them.
_OVERLAP = 3


@dataclass(frozen=True)
class Analysis:
    resident_blocks: int
    occupancy: float
    # Blocks over those that the GPU holds at once; the last wave may be partly filled.
    waves: float
    # The warps that a multiprocessor runs side by side in this launch.
    active_warps: int
    # The cycles that each limit alone would take.
    limits: dict[str, float]

    @property
    def microseconds(self) -> float:
        cycles: float = sum(limit**_OVERLAP for limit in self.limits.values()) ** (1 / _OVERLAP)
        return (_LAUNCH + cycles) / _CYCLES_PER_MICROSECOND


def analyse(work: Workload, arch: str) -> Analysis:
    known = modelled(arch)
    count, hardware, warp = multiprocessor_count(arch), MULTIPROCESSORS[known], work.warp
    resident = max(1, resident_blocks(hardware, math.prod(work.block), work.resources.registers, work.shared_bytes))
    blocks = math.prod(work.grid)
    own_blocks = -(-blocks // count)
    side_by_side, warps = min(resident, own_blocks), own_blocks * work.warps
    # ptxas counts the bytes of its spill instructions, not how often they run.
    spills = warp["slots"] * (work.resources.spill_loads + work.resources.spill_stores) / 4 / max(1, work.instructions)
    slots = warp["slots"] + spills
    misses = min(1.0, 4 * warp["new sectors"] / max(1, warp["loaded sectors"]))
    # Where ptxas has unrolled a loop, the loads of several turns are in flight together.
    rounds = warp["cramped rounds"] / max(1, math.floor(work.expansion)) ** 0.5
    waiting = rounds * (_CACHE_HIT + _CACHE_MISS * misses) + _CACHE_HIT * spills / 4
    lifetime = _BLOCK_TURNOVER + waiting + max(warp["chain"], 2 * slots)
    traffic = SECTOR_BYTES * (work.block_sectors + work.warps * warp["stored sectors"])
    schedulers = min(SCHEDULERS, side_by_side * work.warps)
    lookups = max(warp["global"], warp["lines"] / _LINES_PER_CYCLE)
    limits = {
        "latency": lifetime * (own_blocks / side_by_side + -(-own_blocks // side_by_side)) / 2,
        "issue": warps * slots / schedulers,
        "integer": warps * 2 * warp["integer"] / schedulers,
        "double": warps * warp["double"] * (2 if known in _WITH_FAST_DOUBLES else 64) / schedulers,
        "special": warps * 8 * (warp["special"] + warp["routine"]) / schedulers,
        "load-store": warps * (lookups + warp["wavefronts"] + warp["shuffle"] + warp["local words"] + spills),
        "cache": own_blocks * traffic / CACHE_BYTES_PER_CYCLE,
        "memory": min(blocks * traffic, work.recorded_bytes) / count / _MEMORY_RATE,
        "blocks": own_blocks * _BLOCK_START,
    }
    occupancy, waves = resident * work.warps / hardware.warps, blocks / (count * resident)
    return Analysis(resident, occupancy, waves, side_by_side * work.warps, limits)
