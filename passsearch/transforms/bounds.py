"""Launch bounds, which limit the registers that ptxas gives a thread."""

import math
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import Named
from passsearch.formats.recipe import Route
from passsearch.nvidia.limits import (
    MAX_THREAD_REGISTERS,
    MULTIPROCESSOR_REGISTERS,
    WARP_SIZE,
    limits_of,
    resident_blocks,
)
from passsearch.transforms.choices import Choice, Opening, Situation
from passsearch.transforms.transform import Entry, Stage, Steps, Transform

_MAX_BLOCKS = 32


class Bounds(Transform):
    NAME = "bounds"
    SUMMARY = "Limits a thread's registers, to a count or so that so many blocks fit on a multiprocessor."
    STAGE = Stage.PTX
    ROUTES = ("llvm", "vendor", "source")
    PART = "launch bounds"
    min_blocks: Annotated[int, Field(ge=1, le=_MAX_BLOCKS)] | None = None
    max_registers: Annotated[int, Field(ge=16, le=MAX_THREAD_REGISTERS)] | None = None

    @model_validator(mode="after")
    def _one_bound(self) -> Self:
        if bool(self.min_blocks) == bool(self.max_registers):
            raise ValueError("it takes one of min-blocks and max-registers")
        return self

    def edit(self, entry: Entry) -> None:
        if not entry.allows_register_bounds:
            raise DeclinedError(
                "a kernel takes no launch bounds if it uses setmaxnreg, or calls functions under separate compilation"
            )
        for name in ("minnctapersm", "maxnreg"):
            entry.directives.pop(name, None)
        if self.min_blocks:
            entry.directives["minnctapersm"] = str(self.min_blocks)
        else:
            entry.directives["maxnreg"] = str(self.max_registers)
            # ptxas ignores .maxnreg beside .maxntid. The guard still checks the block.
            entry.directives.pop("maxntid", None)

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """One value for each register limit that a count of resident blocks gives, and a few limits between."""
        if not situation.allows_register_bounds:
            return []
        limits, warps = limits_of(situation.arch), -(-math.prod(situation.block) // WARP_SIZE)
        by_limit = {
            min(MAX_THREAD_REGISTERS, MULTIPROCESSOR_REGISTERS // (WARP_SIZE * warps * count) // 8 * 8): count
            for count in range(min(limits.blocks, limits.warps // warps), 0, -1)
        }
        by_blocks = [(cls(min_blocks=count),) for count in sorted(by_limit.values())]
        by_registers = [(cls(max_registers=limit),) for limit in (32, 40, 48, 64, 96, 128) if limit <= max(by_limit)]
        openings = [Opening(steps, turn=2) for steps in by_blocks]
        return [Choice(cls.NAME, [(), *by_blocks, *by_registers], weight=5, openings=openings)]

    def has_room(self, block: Dim3, arch: str) -> bool:
        """ptxas ignores a count of blocks that could never be resident."""
        return (self.min_blocks or 1) <= resident_blocks(limits_of(arch), math.prod(block), registers=1, shared_bytes=0)

    def for_block(self, old: Dim3, new: Dim3) -> Self:
        """As many resident threads, and so as many registers. One block asks for no limit at all."""
        if not self.min_blocks or self.min_blocks == 1:
            return self
        return self.replace(min_blocks=_blocks_for(self.min_blocks * math.prod(old), new))

    def lesson(self, block: Dim3) -> Named:
        """A count of blocks means little without their size."""
        threads = (self.min_blocks or 0) * math.prod(block)
        return Named(name=self.NAME, options={"resident_threads": threads}) if threads else self.stored

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence[Steps], block: Dim3) -> Sequence[Steps]:
        if not isinstance(threads := lessons[0].options.get("resident_threads"), int):
            return [(cls.model_validate(lessons[0].options),)] if offered else []
        return [(cls(min_blocks=_blocks_for(threads, block)),)] if offered else []

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        threads = lesson.options.get("resident_threads")
        return f"{threads} resident threads" if threads else super().lesson_words(lesson)

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {name.replace("_", "-"): value or 0 for step in steps for name, value in step}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        (step,) = steps
        return f"min-blocks {step.min_blocks}" if step.min_blocks else f"max-registers {step.max_registers}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        (step,) = steps
        if step.min_blocks == 1:
            return ["Lets one block take all of a multiprocessor's registers."]
        if step.min_blocks:
            return [f"Limits registers so that {step.min_blocks} blocks fit on a multiprocessor."]
        return [f"Limits each thread to {step.max_registers} registers."]


def _blocks_for(threads: int, block: Dim3) -> int:
    return max(1, min(_MAX_BLOCKS, round(threads / math.prod(block))))


def roomy(situation: Situation) -> Steps:
    """For code that needs many registers."""
    return (Bounds(min_blocks=1),) if situation.allows_register_bounds else ()
