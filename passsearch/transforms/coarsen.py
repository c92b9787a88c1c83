"""Makes each block do the work of several, one after another."""

import itertools
import math
from collections.abc import Sequence
from typing import Self

from passsearch.analysis.geometry import free_axes
from passsearch.analysis.ranges import REGISTER
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.formats.recipe import Route
from passsearch.guard.launch_maps import Divide, LaunchMap
from passsearch.guard.rule import shape_words
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Linkage, Op, Value
from passsearch.transforms.choices import Choice, Opening, Situation
from passsearch.transforms.reshape import ShapeTransform
from passsearch.transforms.transform import Rewriting


class Coarsen(ShapeTransform):
    NAME = "coarsen"
    SUMMARY = "Gives each block the work of several, one after another."

    def inspect(self, work: Rewriting) -> None:
        free = free_axes(work.module)
        for axis, factor in zip(AXES, self.extents, strict=True):
            if factor > 1 and axis not in free:
                raise DeclinedError(f"coarsening along {axis} could change what the kernel computes")

    def rewrite(self, work: Rewriting) -> None:
        _coarsen(work.module, work.kernel, self.extents)

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [Divide.of(self.extents)]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        factors = ([1, 2, 4, 8] if axis in situation.summary.free_axes else [1] for axis in AXES)
        values = [(cls(x=x, y=y, z=z),) for x, y, z in itertools.product(*factors) if 1 < x * y * z <= 8]
        return [Choice(cls.NAME, [(), *values], weight=4, openings=[Opening(steps, turn=3) for steps in values])]

    @property
    def growth(self) -> float:
        return math.prod(self.extents)

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {f"{cls.NAME} {axis}": factor for axis, factor in (steps[0] if steps else cls())}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"coarsened by {steps[0].dimensions}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        factors = steps[0].extents
        return [f"Gives each block the work of {math.prod(factors)} ({shape_words(factors)})."]


def _coarsen(module: Module, kernel: Value, factors: Dim3) -> None:
    """Block b of the smaller grid runs the original's blocks `b * factor` up to `(b + 1) * factor`."""
    index_type = Type.integer(32)
    axes = [(axis, factor) for axis, factor in zip(AXES, factors, strict=True) if factor > 1]
    body = _outline(module, kernel, [index_type] * len(axes))
    own_blocks = set(body.blocks)
    for (axis, factor), index in zip(axes, body.parameters[len(kernel.parameters) :], strict=True):
        indices, counts = (module.calls_to(f"{REGISTER}{name}.{axis}") for name in ("ctaid", "nctaid"))
        if any(call.block not in own_blocks for call in (*indices, *counts)):
            raise DeclinedError("a function that is not inlined reads the block's index")
        for call in indices:
            call.erase(index)
        for call in counts:
            builder = Builder(module, call)
            count = builder.call(call.called_name, index_type, [])
            call.erase(builder.binary(Op.MUL, count, Value.constant(index_type, factor)))
    builder = Builder(module, kernel.instructions[-1])
    firsts = [
        builder.binary(
            Op.MUL, builder.call(f"{REGISTER}ctaid.{axis}", index_type, []), Value.constant(index_type, factor)
        )
        for axis, factor in axes
    ]
    for steps in itertools.product(*(range(factor) for _, factor in axes)):
        places = [builder.binary(Op.ADD, f, Value.constant(index_type, s)) for f, s in zip(firsts, steps, strict=True)]
        builder.call(body.name, Type.void(), [*kernel.parameters, *places])
    module.run("always-inline,globaldce")


def _outline(module: Module, kernel: Value, extra: list[Type]) -> Value:
    """Moves the kernel's code into a function with more parameters, and leaves the kernel empty."""
    body = module.declare("passsearch.block", Type.void(), [*(value.type for value in kernel.parameters), *extra])
    body.take_blocks_of(kernel)
    for old, new in zip(kernel.parameters, body.parameters, strict=False):
        old.replace_with(new)
    body.set_linkage(Linkage.INTERNAL)
    body.add_attribute("alwaysinline")
    body.add_attribute("denormal-fp-math", "dynamic")
    builder = llvm().CreateBuilderInContext(llvm().context)
    llvm().PositionBuilderAtEnd(builder, llvm().AppendBasicBlockInContext(llvm().context, kernel.ref, b""))
    llvm().BuildRetVoid(builder)
    return body
