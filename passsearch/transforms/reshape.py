"""Runs the same threads in blocks of another shape."""

import itertools
import math
from collections.abc import Sequence
from typing import Self

from passsearch.analysis.geometry import free_axes
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, Shape
from passsearch.formats.named import AXES, Named
from passsearch.formats.recipe import Route
from passsearch.guard.launch_maps import Geometry, LaunchMap, Regroup
from passsearch.guard.rule import shape_words
from passsearch.nvidia import thread_indices
from passsearch.transforms.choices import Choice, Generality, Opening, Situation
from passsearch.transforms.transform import Entry, Rewriting, Steps, Transform


class ShapeTransform(Transform, Shape):
    """A change of geometry. A skill's shape becomes the nearest that another kernel can take."""

    GENERALITY = Generality.FEW_SIZES
    PART = "geometry"

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence[Steps], block: Dim3) -> Sequence[Steps]:
        wanted = [lessons[0].options.get(axis, 1) for axis in AXES]

        def distance(steps: Steps) -> float:
            ratios = [math.log2(getattr(steps[0], axis) / n) for axis, n in zip(AXES, wanted, strict=True)]
            return sum(map(abs, ratios)) + 1.5 * abs(sum(ratios))

        return sorted(filter(None, offered), key=distance)

    @property
    def dimensions(self) -> str:
        return "x".join(map(str, self.extents))


class Reshape(ShapeTransform):
    NAME = "reshape"
    SUMMARY = "Runs the same threads in blocks of another shape."
    ROUTES = ("llvm", "vendor")

    def inspect(self, work: Rewriting) -> None:
        self._keep_to(free_axes(work.module), work.recipe.block)

    def edit(self, entry: Entry) -> None:
        if entry.vendor_code:
            self._keep_to(thread_indices.free_axes(entry.vendor_code), entry.given_block)

    def _keep_to(self, free: str, block: Dim3 | None) -> None:
        for axis, old, new in zip(AXES, block or (), self.extents, strict=True):
            if old != new and axis not in free:
                raise DeclinedError(f"a new block size along {axis} could change what the kernel computes")

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [Regroup.of(self.extents)]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        values = [(cls.of(shape),) for shape in _shapes(situation)]
        return [Choice(cls.NAME, [(), *values], weight=6, openings=[Opening(steps, turn=4) for steps in values])]

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return f"block {cls.model_validate(lesson.options).dimensions}"

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        """The model has the block that is launched."""
        return {}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"reshaped to {steps[0].dimensions}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Runs the same threads in blocks of {shape_words(steps[0].extents)}."]


def _shapes(situation: Situation) -> list[Dim3]:
    """Other block shapes that divide the most telling launch."""
    launch, free, sizes = situation.launches[0], situation.summary.free_axes, [1 << power for power in range(11)]
    extents = [sizes if axis in free else [old] for axis, old in zip(AXES, situation.block, strict=True)]
    shapes = [
        (x, y, z)
        for x, y, z in itertools.product(*extents)
        if (x, y, z) != situation.block
        and 8 <= x * y * z <= MAX_BLOCK_THREADS
        and z <= MAX_BLOCK_DEPTH
        and (x * y * z >= 64 or len(free) == 1)
        and Regroup(x=x, y=y, z=z).apply(Geometry(launch.grid, launch.block))
    ]
    return sorted(shapes, key=lambda shape: abs(math.log2(shape[0] / 32)) + abs(math.log2(math.prod(shape) / 256)))
