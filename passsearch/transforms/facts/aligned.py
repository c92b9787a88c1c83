"""Tells LLVM that pointer arguments are aligned."""

from collections.abc import Sequence
from typing import Self

from passsearch.analysis.accesses import Trace
from passsearch.formats.guard import ALIGNMENT, Argument
from passsearch.formats.recipe import Route
from passsearch.guard.conditions import AreAligned
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Op, Value, metadata
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.transform import Rewriting, Stage, Transform


class Aligned(Transform):
    NAME = "aligned"
    SUMMARY = f"Takes the pointers to be {ALIGNMENT}-byte aligned, which allows wider loads and stores."
    STAGE = Stage.FACTS
    PART = "alignment"

    def rewrite(self, work: Rewriting) -> None:
        trace = Trace(work.module, work.kernel)
        slots = {slot for access in trace.accesses for slot in access.slots}
        for value, slot in trace.arguments.items():
            if slot not in slots or value.type.kind != TypeKind.POINTER:
                continue
            if value.op == Op.LOAD:
                value.set_metadata("align", metadata([Value.constant(Type.integer(64), ALIGNMENT)]))
            else:
                work.kernel.add_attribute("align", ALIGNMENT, slot[0] + 1)
        if pointers := tuple(Argument(parameter=parameter, offset=offset) for parameter, offset in sorted(slots)):
            work.conditions.append(AreAligned(pointers=pointers))

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        on = (cls(),)
        return [Choice(cls.NAME, [(), on], favourites=(on, on, ()))] if situation.summary.pointers else []

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [cls.SUMMARY]
