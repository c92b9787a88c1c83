"""What a transform is. Its fields are its options, and an instance is a step of a recipe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Self

from passsearch.analysis.summary import KernelSummary
from passsearch.errors import DeclinedError
from passsearch.formats.capture import Arithmetic
from passsearch.formats.document import Dim3
from passsearch.formats.named import Named, Options
from passsearch.formats.recipe import TOP_LEVEL, Recipe, Route
from passsearch.formats.recording import Launch
from passsearch.guard.conditions import Condition
from passsearch.guard.launch_maps import Geometry, LaunchMap, mapped, mapped_block
from passsearch.llvm.module import KernelIr, Module
from passsearch.llvm.values import Value
from passsearch.nvidia.ptx import Symbol
from passsearch.transforms.choices import Choice, Generality, Opening, Situation, Survey


class Stage(IntEnum):
    """Steps apply in this order, and within a stage in their recipe's."""

    # First, so that nothing can fold or move a product that the baseline fuses.
    ROUNDING = 1
    STRUCTURE = 2
    FACTS = 3
    MEMORY = 4
    # These take the kernel with its facts, and change its launch afterwards.
    SPREADING = 5
    THREADS = 6
    LOADS = 7
    ATOMICS = 8
    # From here on the IR is left alone, so recipes that differ only in these share the work before.
    PASSES = 9
    PTX = 10


@dataclass
class Rewriting:
    """A kernel on its way through a recipe's steps, in the sandbox."""

    module: Module
    kernel: Value
    recipe: Recipe
    arithmetic: Arithmetic = field(default_factory=Arithmetic)
    is_clang: bool = False
    # What the kernel is launched with after the steps so far, as far as the recipe tells.
    grid: Dim3 | None = None
    block: Dim3 | None = None
    is_remapped: bool = False
    # What `inspect` has found, by the transform's name.
    findings: dict[str, Any] = field(default_factory=dict)
    # What the guard must check, beyond each step's own `conditions`.
    conditions: list[Condition] = field(default_factory=list)

    def remap(self, maps: Sequence[LaunchMap]) -> None:
        maps = [launch_map for launch_map in maps if launch_map.MOVES_THREADS]
        self.is_remapped |= bool(maps)
        if self.grid and self.block:
            if not (geometry := mapped(maps, Geometry(self.grid, self.block))):
                raise DeclinedError("the new shape does not divide the grid")
            self.grid = geometry.grid
        self.block = self.block and mapped_block(maps, self.block)

    def apply(self, step: "Transform") -> None:
        step.rewrite(self)
        if step.STAGE >= Stage.FACTS:
            self.remap(step.launch_maps())


@dataclass
class Optimising:
    pipeline: str = ""
    options: dict[str, int] = field(default_factory=dict)
    codegen_level: int = TOP_LEVEL
    # Pipelines that steps need after the recipe's own.
    afterwards: list[str] = field(default_factory=list)
    # Changes to the IR after all passes. Their `repr` must tell unlike ones apart, as that of a step's method does.
    finishing: list[Callable[[Module], None]] = field(default_factory=list)


@dataclass
class Entry:
    """A variant's kernel as PTX."""

    directives: dict[str, str]
    body: str
    # What it is launched with, if the recipe tells.
    block: Dim3 | None
    allows_register_bounds: bool
    # On the vendor route: the original's entry with all that it reaches, and the block of the application's launch.
    vendor_code: Sequence[Symbol] = ()
    given_block: Dim3 | None = None
    is_relocatable: bool = False
    # Whether it or a function that it calls has an `extern __shared__` array. Finding out reads all of its text.
    has_dynamic_array: Callable[[], bool] = lambda: False


class Transform(Options):
    """Once released, a step's behaviour is fixed: a better one is a new option or a new transform."""

    SUMMARY: ClassVar[str]
    STAGE: ClassVar[Stage] = Stage.STRUCTURE
    ROUTES: ClassVar[tuple[Route, ...]] = ("llvm",)
    GENERALITY: ClassVar[Generality] = Generality.ALL_SIZES
    # A recipe that lacks such a step has it with its default options.
    IS_IMPLIED: ClassVar[bool] = False
    REPEATS: ClassVar[bool] = False
    # It declines any kernel whose blocks could wait for one another, so its variant may have fewer of them resident.
    RULES_OUT_WAITING: ClassVar[bool] = False
    # A searched recipe has it exactly when the project's promise is in force.
    IS_PROMISE: ClassVar[bool] = False
    # With it, a variant may be captured into a graph.
    SERVES_GRAPHS: ClassVar[bool] = False
    # The heading under which a report gives what it is worth. Default: its name.
    PART: ClassVar[str] = ""
    # The choice that its steps belong to. Default: its name.
    TOPIC: ClassVar[str] = ""

    # Compiling. Any of these may raise DeclinedError with the reason why the step cannot apply.

    def inspect(self, work: Rewriting) -> None:
        """Sees the kernel as it was written, before any step has changed it."""

    def rewrite(self, work: Rewriting) -> None:
        """Changes the IR."""

    def configure(self, settings: Optimising) -> None:
        """Changes how LLVM optimises."""

    def edit(self, entry: Entry) -> None:
        """Changes the PTX."""

    def conditions(self) -> Sequence[Condition]:
        return ()

    def launch_maps(self) -> Sequence[LaunchMap]:
        return ()

    @property
    def is_exact(self) -> bool:
        """If not, it is tried only under a tolerance."""
        return True

    @property
    def rounding_twin(self) -> Self:
        """The first of the steps whose code differs from this one's only where it rounds otherwise."""
        return self

    # Searching

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        """Looks at the IR once for each search, in the sandbox. `Situation.survey` has the result."""
        return Survey()

    @classmethod
    def worth_trying(cls, situation: Situation) -> Sequence[Self]:
        """The likeliest first."""
        return [cls.model_validate(step.options) for steps in situation.survey.offers for step in steps]

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """By default one choice, among none and each step worth trying, all of which are tried early."""
        values = [(step,) for step in cls.worth_trying(situation)]
        return [Choice(cls.NAME, [(), *values], openings=list(map(Opening, values)))]

    def has_room(self, block: Dim3, arch: str) -> bool:
        """Whether the GPU has room for it. `block` is what its variant is launched with. A search compiles no other."""
        return True

    def for_block(self, old: Dim3, new: Dim3) -> Self:
        """What does its work once the variant is launched with another block."""
        return self

    @property
    def growth(self) -> float:
        """About how many times as much code it leaves to compile."""
        return 1

    @classmethod
    def parting(cls, summary: KernelSummary, faster: Sequence[Launch], slower: Sequence[Launch]) -> Self | None:
        """A step whose conditions admit the launches on which a variant was faster, and none of the others."""
        return None

    @classmethod
    def topic(cls, options: dict[str, Any]) -> str:
        """The choice that such a step belongs to. Setting a choice replaces all steps of its topic."""
        return cls.TOPIC or cls.NAME

    @property
    def complexity(self) -> int:
        return 1

    def is_needed(self, route: Route) -> bool:
        """Whether its recipe means nothing without it."""
        return False

    def plainest(self) -> Self | None:
        """What stands in its place when its worth is measured."""
        return None

    def cuts(self) -> Sequence[Callable[[Self], Self | None]]:
        """Ways to make it simpler, which may be applied one after another."""
        return [lambda step: step.plainest()] if self != self.plainest() else []

    # Skills

    def lesson(self, block: Dim3) -> Named | None:
        """What of it could hold for another kernel. `block` is what its variant is launched with."""
        return self.stored

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence["Steps"], block: Dim3) -> Sequence["Steps"]:
        """What could stand for the lessons of one topic, the best first. `offered` are that choice's values."""
        return [steps for steps in offered if [step.stored for step in steps] == list(lessons)]

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return cls.brief([cls.model_validate(lesson.options)])

    # Describing. Each gets all of a recipe's steps of this transform.

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        """For the performance model. It is asked for recipes without such a step too."""
        numbers = {key: value for step in steps for key, value in step if isinstance(value, int | float)}
        return {cls.NAME: len(steps), **{f"{cls.NAME} {key}": value for key, value in numbers.items()}}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return ", ".join(str(step.stored) for step in steps)

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"{cls.SUMMARY.removesuffix('.')} ({cls.brief(steps)})."]

    def advice(self) -> str:
        """How the source could do the same."""
        return ""


class ParticularTransform(Transform):
    """Its options mean nothing to another kernel, so it teaches no skill. The model sees it only in the code."""

    def lesson(self, block: Dim3) -> None:
        return None

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {}


class GivenTransform(ParticularTransform):
    """Its step follows from the kernel or its launch, and is no gain: it is never cut."""

    @property
    def complexity(self) -> int:
        return 0

    def is_needed(self, route: Route) -> bool:
        return True


Steps = tuple[Transform, ...]
