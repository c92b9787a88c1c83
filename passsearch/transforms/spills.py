"""Lets ptxas spill registers to shared memory, ahead of local memory."""

import math
from collections.abc import Sequence
from typing import Self

from passsearch.errors import DeclinedError
from passsearch.formats.recipe import Route
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.transforms.bounds import Bounds
from passsearch.transforms.choices import Choice, Opening, Situation
from passsearch.transforms.transform import Entry, Stage, Transform


class SpillToShared(Transform):
    NAME = "spill-to-shared"
    SUMMARY = "Keeps spilled registers in shared memory. It needs ptxas 13."
    STAGE = Stage.PTX
    ROUTES = ("llvm", "vendor")
    PART = Bounds.PART

    def edit(self, entry: Entry) -> None:
        # Without a block's size, ptxas makes room for 1,024 threads.
        if entry.is_relocatable or not (entry.block and entry.allows_register_bounds):
            raise DeclinedError("spilling to shared memory needs the block, and a kernel that is compiled whole")
        if entry.has_dynamic_array() or "%dynamic_smem_size" in entry.body:
            raise DeclinedError("ptxas does not spill to shared memory beside dynamic shared memory")
        # On an H100, ptxas 13.0's code then faults.
        if math.prod(entry.block) % WARP_SIZE:
            raise DeclinedError("spilling to shared memory needs a block of whole warps")
        entry.body = entry.body.replace("{", '{\n\t.pragma "enable_smem_spilling";', 1)

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """It matters only under bounds that make a large kernel spill."""
        has_dynamic = any(launch.shared_bytes for launch in situation.launches)
        if has_dynamic or not (situation.allows_register_bounds and situation.summary.is_large):
            return []
        bounds = [steps for choice in Bounds.choices(situation) for steps in choice.values[2:4]]
        return [Choice(cls.NAME, [(), (cls(),)], weight=2, openings=[Opening((cls(), *steps)) for steps in bounds])]

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return ["Keeps spilled registers in shared memory."]
