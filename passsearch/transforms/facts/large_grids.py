"""Leaves small launches to the original, where a variant gains only on large ones."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recipe import Route
from passsearch.formats.recording import Launch
from passsearch.guard.conditions import Condition, HasBlocks
from passsearch.transforms.transform import GivenTransform, Stage


class LargeGrids(GivenTransform):
    NAME = "large-grids"
    SUMMARY = "Takes only launches with at least so many blocks. It changes no code."
    STAGE = Stage.PTX
    ROUTES = ("llvm", "vendor")
    blocks: Annotated[int, Field(ge=2, lt=1 << 63)]

    def conditions(self) -> Sequence[Condition]:
        return [HasBlocks(blocks=self.blocks)]

    @classmethod
    def parting(cls, summary: KernelSummary, faster: Sequence[Launch], slower: Sequence[Launch]) -> Self | None:
        least, most = min(math.prod(launch.grid) for launch in faster), max(math.prod(launch.grid) for launch in slower)
        return cls(blocks=math.isqrt(least * most) + 1) if least > most else None

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Leaves launches of under {steps[0].blocks} blocks to the original."]
