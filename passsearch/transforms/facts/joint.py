"""What facts about arguments and sizes have in common."""

from collections.abc import Sequence
from typing import Self

from passsearch.formats.recipe import Route
from passsearch.guard.rule import listed
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.transform import Stage, Transform


class JointFact(Transform):
    """The facts of one topic are chosen together, so only one of their transforms offers the choice."""

    STAGE = Stage.FACTS

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return []

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Knows that {listed([condition.words() for step in steps for condition in step.conditions()])}."]
