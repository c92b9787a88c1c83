"""Moves the parts of a shared array, so that a warp's accesses meet fewer bank conflicts."""

from collections.abc import Sequence
from typing import Self

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.options.shared_layout import SharedLayout
from passsearch.formats.recipe import Route
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.transforms.choices import Choice, Generality, Opening, Situation, Survey
from passsearch.transforms.layout.rewrite import apply_layouts
from passsearch.transforms.layout.static_shared import StaticShared, as_static
from passsearch.transforms.layout.words import layout_sentence
from passsearch.transforms.registry import transform_of
from passsearch.transforms.transform import ParticularTransform, Rewriting, Stage


class Layout(ParticularTransform, SharedLayout):
    NAME = "layout"
    SUMMARY = "Transposes, swizzles or pads a shared array. `pin --shared-layout auto` solves for one."
    STAGE = Stage.MEMORY
    REPEATS = True
    PART = StaticShared.PART

    def rewrite(self, work: Rewriting) -> None:
        """The arrays share one budget, so the first step moves them all."""
        if self.array == work.recipe.layouts[0].array:
            apply_layouts(work.module, work.recipe.layouts)

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        if not summary.has_shared_memory:
            return Survey()
        # Only a search pays for importing NumPy.
        from passsearch.transforms.layout.solver import launch_scalars, solve_layouts

        ir, first = as_static(ir, launch)
        choices, declined = solve_layouts(ir, launch.block, launch_scalars(summary, launch))
        sets = ((*first, *(cls(**dict(layout)) for layout in layouts)) for layouts in choices)
        offers = tuple(tuple(step.stored for step in steps) for steps in sets)
        return Survey(offers, declined, ("bank-conflicts",) * bool(offers))

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        values = [tuple(map(transform_of, steps)) for steps in situation.survey.offers]
        levels = Generality.FEW_SIZES, Generality.ALL_SIZES
        return [Choice(cls.NAME, [(), *values], openings=[Opening(steps, n) for steps in values for n in levels])]

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return ", ".join(step.summary() for step in steps)

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return list(map(layout_sentence, steps))

    def advice(self) -> str:
        return layout_sentence(self)
