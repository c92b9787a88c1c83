"""The source route's steps. compile/source applies them, and a project's declarations give those worth trying."""

from collections.abc import Sequence
from typing import Self

from passsearch.formats.guard import FixedLaunch
from passsearch.formats.project.parameters import Name, Value
from passsearch.formats.recipe import Route
from passsearch.guard.launch_maps import Fixed, LaunchMap
from passsearch.guard.rule import listed, shape_words
from passsearch.transforms.transform import Transform


class _Declared(Transform):
    ROUTES = ("source",)

    @property
    def complexity(self) -> int:
        return 0

    def is_needed(self, route: Route) -> bool:
        return True


class Macro(_Declared):
    NAME = "macro"
    SUMMARY = "Compiles the source again with a value for a parameter that the project declares."
    REPEATS = True
    name: Name
    value: Value

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {f"parameter {step.name}": step.value for step in steps}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return ", ".join(f"{step.name}={step.value}" for step in steps)

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        values = listed([f"{step.name} = {step.value}" for step in steps])
        return [f"Compiles the source again with the project's own compiler, with {values}."]


class DeclaredLaunch(_Declared, FixedLaunch):
    NAME = "launch"
    SUMMARY = "Launches the variant as its declared parameters ask, in place of the application's launch."

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [Fixed(**dict(self))]

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return ""

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        (step,) = steps
        shared = f", with {step.shared_bytes} bytes of dynamic shared memory" if step.shared_bytes else ""
        return [f"Runs as a grid of {shape_words(step.grid)} with blocks of {shape_words(step.block)}{shared}."]
