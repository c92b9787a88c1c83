"""What a launch of one candidate asks of a GPU: its shape, ptxas's figures, and the work of sampled warps."""

import math
from collections import Counter
from dataclasses import dataclass

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.recipe import Recipe
from passsearch.guard.admission import launched
from passsearch.model.block_costs import block_costs
from passsearch.model.listing import Listing
from passsearch.model.memory import RecordedMemory
from passsearch.model.sampler import Sampler
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.nvidia.resources import Resources
from passsearch.transforms.registry import launch_maps

# About what a thread needs beside the values of its loads in flight.
_BUSY_REGISTERS = 16
_SAMPLED_WARPS = 2


@dataclass(frozen=True)
class Workload:
    grid: Dim3
    block: Dim3
    resources: Resources
    # Static and dynamic.
    shared_bytes: int
    # The mean of the sampled warps.
    warp: Counter[str]
    # The distinct sectors that a block loads.
    block_sectors: float
    recorded_bytes: int
    # Of the buffers that the launch changed.
    written_bytes: int
    instructions: int
    # Machine instructions over those of the PTX. It shows where ptxas has unrolled, or spills.
    expansion: float

    @property
    def warps(self) -> int:
        return -(-math.prod(self.block) // WARP_SIZE)


class KernelCode:
    """One compiled kernel, which can be sampled on any launch."""

    def __init__(self, ptx: str, symbol: str, resources: Resources, machine_instructions: int) -> None:
        self._sampler = Sampler(Listing(ptx, symbol))
        self._resources, self._instructions = resources, machine_instructions
        self._costs = [block_costs(block) for block in self._sampler.listing.blocks]
        room = max(4, resources.registers - _BUSY_REGISTERS)
        for costs in self._costs:
            costs["cramped rounds"] = max(costs["rounds"], -(-costs["loaded words"] // room))

    def workload(self, recipe: Recipe, memory: RecordedMemory) -> Workload:
        """Raises DeclinedError where no sample can be taken."""
        if not (own := launched(launch_maps(recipe), memory.recording.launch)):
            raise DeclinedError("the new shape does not divide the grid")
        grid, block = own.grid, own.block
        warps = -(-math.prod(block) // WARP_SIZE)
        # Away from the edges, where threads have less to do. A power of two gives most shapes the same threads.
        x, y, z = ((1 << (n * size // 2).bit_length()) // 2 // size for n, size in zip(grid, block, strict=True))
        samples = self._sampler.sample(memory, grid, block, (x, y, z), range(min(warps, _SAMPLED_WARPS)))
        total: Counter[str] = Counter()
        for name, count in (item for sample in samples for item in sample.items()):
            costs = self._costs[name] if isinstance(name, int) else {name: 1}
            total.update({kind: cost * count for kind, cost in costs.items()})
        return Workload(
            grid=grid,
            block=block,
            resources=self._resources,
            shared_bytes=self._resources.shared + own.shared_bytes,
            warp=Counter({name: count / len(samples) for name, count in total.items()}),
            block_sectors=samples[0]["new sectors"] + (warps - 1) * samples[-1]["new sectors"],
            recorded_bytes=sum(buffer.size for buffer in memory.recording.buffers),
            written_bytes=sum(buffer.size for buffer in memory.recording.buffers if buffer.after),
            instructions=self._instructions,
            expansion=self._instructions / max(1, sum(costs["slots"] for costs in self._costs)),
        )
