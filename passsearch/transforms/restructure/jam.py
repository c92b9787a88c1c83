"""Runs several threads as one, and the same threads in blocks of any shape."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, Shape
from passsearch.formats.named import AXES
from passsearch.formats.recipe import Route
from passsearch.formats.recording import Launch
from passsearch.guard.launch_maps import Cover
from passsearch.guard.rule import shape_words
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import KernelIr
from passsearch.llvm.values import Value
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.transforms.choices import Choice, Situation, Survey
from passsearch.transforms.restructure.covering import PLACE, cover
from passsearch.transforms.restructure.divergence import Divergence
from passsearch.transforms.restructure.lockstep import Lockstep
from passsearch.transforms.restructure.restructuring import Company, Restructuring, register, simplify
from passsearch.transforms.restructure.searching import structure_choices
from passsearch.transforms.transform import Rewriting, Stage

MOST_COPIES = 128


class Jam(Restructuring, Shape):
    NAME = "jam"
    SUMMARY = "Runs so many threads along each axis as one, statement by statement."
    STAGE = Stage.THREADS
    KEEPS_EACH_THREADS_ORDER = True
    run: Annotated[int, Field(ge=1)] | None = None
    block: Dim3 | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not 1 < math.prod(self.extents) <= MOST_COPIES:
            raise ValueError(f"it joins 2 to {MOST_COPIES} threads")
        if self.x % (self.run or 1):
            raise ValueError("run must divide x")
        return self

    def rewrite(self, work: Rewriting) -> None:
        company = self.company(work)
        _regroup(work, company, self.launch_maps()[0], self.run or (1 if company.has_warp_operations else self.x))

    def launch_maps(self) -> Sequence[Cover]:
        return [Cover(copies=self.extents, block=self.block)]

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        # Only a search pays for importing NumPy.
        from passsearch.transforms.restructure.offers import survey

        return survey(ir, summary, launch)

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return structure_choices(situation)

    @property
    def growth(self) -> float:
        return math.prod(self.extents)

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"jammed {'x'.join(map(str, steps[0].extents))}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        (step,) = steps
        block = f", in blocks of {shape_words(step.block)}" if step.block else ""
        return [f"Runs {math.prod(step.extents)} threads as one ({shape_words(step.extents)}){block}."]


class Retile(Restructuring, Shape):
    NAME = "retile"
    SUMMARY = "Runs the same threads in blocks of another shape, which need not divide the launch."
    STAGE = Stage.THREADS
    KEEPS_EACH_THREADS_ORDER = True

    def rewrite(self, work: Rewriting) -> None:
        _regroup(work, self.company(work), self.launch_maps()[0], 1)

    def launch_maps(self) -> Sequence[Cover]:
        return [Cover(block=self.extents)]

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Runs the same threads in blocks of {shape_words(steps[0].extents)}, at any size."]


def keeps_warps(old: Dim3, new: Dim3, run: int) -> bool:
    """Whether each copy of each new warp is one of the old warps, lane for lane."""
    if math.prod(new) % WARP_SIZE or run > 1:
        return False
    threads = [(z * old[1] + y) * old[0] + x for z, y, x in itertools.product(*map(range, new[::-1]))]
    strides = (new[0], new[1] * old[0], new[2] * old[1] * old[0])
    firsts = (first - first % WARP_SIZE for first in threads[::WARP_SIZE])
    is_in_order = threads == [first + lane for first in firsts for lane in range(WARP_SIZE)]
    return is_in_order and all(s % WARP_SIZE == 0 for s, a, b in zip(strides, old, new, strict=True) if a != b)


def _regroup(work: Rewriting, company: Company, launch_map: Cover, run: int) -> None:
    module, old = work.module, work.block
    assert old
    if work.findings.setdefault(PLACE, launch_map) is not launch_map:
        raise DeclinedError("jam and retile exclude each other; give jam its block")
    new, tile = launch_map.new_block(old), launch_map.tile(old)
    if math.prod(new) > MAX_BLOCK_THREADS or new[2] > MAX_BLOCK_DEPTH:
        raise DeclinedError(f"a block has at most {MAX_BLOCK_THREADS} threads, and {MAX_BLOCK_DEPTH} along z")
    axes = "".join(axis for axis, *extents in zip(AXES, old, new, tile, strict=True) if len(set(extents)) > 1)
    cover(work, company, tile, axes)
    if company.has_warp_operations and not keeps_warps(old, new, run):
        raise DeclinedError("it has warp operations, and these threads do not make whole warps")

    def place(builder: Builder, axis: int, copy: int) -> Value:
        """The thread-value layout along one axis. A thread has runs of neighbours, a whole block's runs apart."""
        thread, adjacent = register(builder, f"tid.{AXES[axis]}", new[axis]), 1 if axis else run
        return builder.index((thread, adjacent), plus=copy // adjacent * new[axis] * adjacent + copy % adjacent)

    if company or new != tile:
        simplify(module)
        divergence = Divergence(module, work.kernel, axes)
        divergence.check(has_whole_rows=old[0] % WARP_SIZE == 0)
        if new != tile:
            Lockstep(module, divergence, launch_map.copies, place).write()
    for index, axis in enumerate(AXES):
        for call in module.calls_to(f"{PLACE}{axis}"):
            call.erase(place(Builder(module, call), index, 0))
