"""Brings a loop's shared or strided loads through shared memory."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field

from passsearch.errors import DeclinedError
from passsearch.formats.capture import capability
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS
from passsearch.formats.recipe import Route
from passsearch.guard.launch_maps import LaunchMap, Widen
from passsearch.transforms.restructure.restructuring import Restructuring, simplify
from passsearch.transforms.restructure.staging import Staging
from passsearch.transforms.restructure.tiles import MOST_TURNS, find_tiles, tile_turns
from passsearch.transforms.transform import Rewriting, Stage

FIRST_WITH_ASYNCHRONOUS_COPIES = 80


class Staged(Restructuring):
    NAME = "stage"
    SUMMARY = "Fetches a loop's shared or strided loads ahead, in tiles, into shared memory."
    STAGE = Stage.LOADS
    turns: Literal[8, 16, 32, 64, 128] | None = None
    helpers: Annotated[int, Field(ge=1, le=MAX_BLOCK_DEPTH)] = 1
    asynchronous: bool = False

    def rewrite(self, work: Rewriting) -> None:
        module, block = work.module, work.block
        assert block
        if self.company(work):
            raise DeclinedError("it has shared memory, barriers or warp operations of its own")
        if self.helpers > 1 and (block[2] > 1 or math.prod(block) * self.helpers > MAX_BLOCK_THREADS):
            raise DeclinedError(f"helpers need a flat block, and it can grow to {MAX_BLOCK_THREADS} threads")
        if self.asynchronous and capability(module.target.arch) < FIRST_WITH_ASYNCHRONOUS_COPIES:
            raise DeclinedError(f"asynchronous copies need sm_{FIRST_WITH_ASYNCHRONOUS_COPIES}")
        simplify(module)
        counted, tiles = find_tiles(module, work.kernel, block, self.helpers > 1)
        block = block[0], block[1], block[2] * self.helpers
        turns = tile_turns(tiles, math.prod(block), self.turns or MOST_TURNS)
        Staging(module, counted, tiles, turns, block, self.asynchronous).write(work.kernel, self.helpers)

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [Widen(part="block", axis="z", extent=self.helpers)] * (self.helpers > 1)

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        (step,) = steps
        helpers = [f"Gives each block {step.helpers} times its threads, to fetch them."] * (step.helpers > 1)
        return [cls.SUMMARY.removesuffix(".") + ", with asynchronous copies" * step.asynchronous + ".", *helpers]
