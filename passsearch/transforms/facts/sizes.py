"""Tells LLVM the values that the guard checks: integer arguments and the launch's size."""

import math
import random
from collections.abc import Sequence
from typing import ClassVar, Self

from passsearch.analysis.arguments import argument_values
from passsearch.analysis.ranges import REGISTER
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import (
    SMALL_LIMIT,
    FixedInteger,
    IntegerArgument,
    IntegerRange,
    Shape,
)
from passsearch.formats.named import AXES, Named
from passsearch.formats.recipe import Route
from passsearch.guard.conditions import Condition, Equals, HasBlock, HasGrid, InRange
from passsearch.guard.rule import shape_words
from passsearch.llvm.builder import Builder
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import Module
from passsearch.llvm.types import TypeKind
from passsearch.llvm.values import Op, Value
from passsearch.transforms.choices import Choice, Generality, Situation
from passsearch.transforms.facts.joint import JointFact
from passsearch.transforms.transform import Entry, GivenTransform, Rewriting, Stage, Steps, Transform

# Enough for the widest vector load of the smallest type.
_MAX_MULTIPLE = 16
_TOPIC = "sizes"


class _Size(JointFact):
    """Scalars, ranges and the grid are one choice, of how much a variant knows."""

    ROUTES: ClassVar[tuple[Route, ...]] = ("llvm", "source")
    GENERALITY = Generality.FEW_SIZES
    PART = TOPIC = _TOPIC

    def is_needed(self, route: Route) -> bool:
        """Declared parameters' launch was worked out from these."""
        return route == "source"

    def lesson(self, block: Dim3) -> Named | None:
        return Named(name=self.NAME)

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence[Steps], block: Dim3) -> Sequence[Steps]:
        kinds = (Grid, Scalar) if cls is Grid else (cls,)
        return [steps for kind in kinds for steps in offered if any(isinstance(step, kind) for step in steps)]


class Scalar(_Size, FixedInteger):
    NAME = "scalar"
    SUMMARY = "Takes an integer argument to have one value."
    REPEATS = True

    def rewrite(self, work: Rewriting) -> None:
        apply_scalars(work.module, work.kernel, [self])

    def conditions(self) -> Sequence[Condition]:
        return [Equals(**dict(self))]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """From nothing, through what holds for many sizes, to all that is equal in every recording."""
        scalars, ranges, launches = [], [], situation.launches
        for argument in situation.summary.integers:
            values = {launch.integer(argument.slot, argument.size, signed=True) for launch in launches}
            if len(values) == 1:
                scalars.append(cls(**dict(argument), value=min(values)))
            if argument.size >= 4 and min(values) > 0 and max(values) <= SMALL_LIMIT:
                fields = {"least": 1, "greatest": SMALL_LIMIT, "multiple": math.gcd(_MAX_MULTIPLE, *values)}
                ranges.append(Range.model_validate({**dict(argument), **fields}))
        grid = [Grid.of(launches[0].grid)] * (len({launch.grid for launch in launches}) == 1)
        levels: list[Steps] = list(dict.fromkeys([(), tuple(ranges), tuple(scalars), (*scalars, *grid)]))
        return [
            Choice(_TOPIC, levels, weight=2, mutate=_with_fewer_scalars, favourites=(levels[-1], tuple(ranges), ()))
        ]

    @property
    def complexity(self) -> int:
        return 2

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return "fixed scalars"

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {"scalars": len(steps), **{f"argument {s.parameter}": s.value for s in steps if route == "source"}}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"fixed scalars: {len(steps)}"


def _with_fewer_scalars(steps: Steps, chance: random.Random) -> Steps:
    return tuple(step for step in steps if not isinstance(step, Scalar) or chance.random() < 0.6)


class Range(_Size, IntegerRange):
    NAME = "range"
    SUMMARY = "Takes an integer argument to lie in a range, and to be a multiple of a power of two."
    GENERALITY = Generality.MANY_SIZES
    REPEATS = True

    def rewrite(self, work: Rewriting) -> None:
        # A bool is one bit wide, and has no use for a range.
        for value in (v for v in _values_of(work.module, work.kernel, self) if v.type.bits == 8 * self.size):
            following = Value(llvm().GetNextInstruction(value.ref)) if value.op else work.kernel.instructions[0]
            users, builder = value.users, Builder(work.module, following)
            # Clearing bits that are zero anyway is the plainest way to tell LLVM about them.
            masked = builder.binary(Op.AND, value, Value.constant(value.type, -self.multiple))
            for user in users:
                user.replace_operand(value, masked)
            builder.assume_at_most(Value.constant(value.type, self.least), masked)
            builder.assume_at_most(masked, Value.constant(value.type, self.greatest))

    def conditions(self) -> Sequence[Condition]:
        return [InRange(**dict(self))]

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return "integer ranges"

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {"ranges": len(steps)}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"integer ranges: {len(steps)}"


class _Extents(Transform, Shape):
    STAGE = Stage.FACTS

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        """The model has what is launched."""
        return {}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"{cls.NAME} {'x'.join(map(str, steps[0].extents))}"


class Grid(_Size, _Extents):
    NAME = "grid"
    SUMMARY = "Takes launches to have this grid."

    def rewrite(self, work: Rewriting) -> None:
        assert work.grid
        apply_extents(work.module, "ctaid", work.grid)

    def conditions(self) -> Sequence[Condition]:
        return [HasGrid.of(self.extents)]

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return "fixed scalars and grid"


class Block(_Extents, GivenTransform):
    NAME = "block"
    SUMMARY = "Takes launches to have this block. It reshapes nothing."
    ROUTES = ("llvm", "vendor", "source")

    def rewrite(self, work: Rewriting) -> None:
        assert work.block
        apply_extents(work.module, "tid", work.block)

    def edit(self, entry: Entry) -> None:
        limit = entry.directives.get("maxntid") or entry.directives.get("reqntid")
        if limit and math.prod(self.extents) > math.prod(map(int, limit.split(","))):
            raise DeclinedError(f"the block is larger than the kernel's own launch bounds ({limit})")
        if entry.block and entry.allows_register_bounds:
            entry.directives["reqntid" if "reqntid" in entry.directives else "maxntid"] = ", ".join(
                map(str, entry.block)
            )

    def conditions(self) -> Sequence[Condition]:
        return [HasBlock.of(self.extents)]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return [Choice(cls.NAME, [(cls.of(situation.block),)])]

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        purpose = "Stands in for" if route == "source" else "Is compiled for"
        return [f"{purpose} launches with blocks of {shape_words(steps[0].extents)}."]


def _values_of(module: Module, kernel: Value, argument: IntegerArgument) -> list[Value]:
    values = [
        value
        for value, slot in argument_values(module, kernel).items()
        if slot == argument.slot and value.type.kind == TypeKind.INTEGER and module.size_of(value.type) == argument.size
    ]
    if not values:
        raise DeclinedError(f"parameter {argument.parameter} has no {argument.size}-byte integer at {argument.offset}")
    return values


def apply_scalars(module: Module, kernel: Value, scalars: Sequence[FixedInteger]) -> None:
    for scalar in scalars:
        for value in _values_of(module, kernel, scalar):
            value.replace_with(Value.constant(value.type, scalar.value))


def apply_extents(module: Module, index: str, extents: Dim3) -> None:
    """`index` is `tid` for the block, and `ctaid` for the grid."""
    for axis, extent in zip(AXES, extents, strict=True):
        apply_extent(module, index, axis, extent)


def apply_extent(module: Module, index: str, axis: str, extent: int) -> None:
    for call in module.calls_to(f"{REGISTER}n{index}.{axis}"):
        call.erase(Value.constant(call.type, extent))
    for call in module.calls_to(f"{REGISTER}{index}.{axis}"):
        if extent == 1:
            call.erase(Value.constant(call.type, 0))
        else:
            call.set_range(extent)
