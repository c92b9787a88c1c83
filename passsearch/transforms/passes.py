"""LLVM's pipeline, its options and its back end's level."""

import math
import random
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from passsearch.formats.document import Dim3
from passsearch.formats.named import Named
from passsearch.formats.options.passes import FUNCTION_PASSES, LOOP_PASSES, check_options, split_pipeline
from passsearch.formats.recipe import DEFAULT_PASSES, TOP_LEVEL, Pipeline, Route
from passsearch.guard.rule import listed
from passsearch.transforms.bounds import roomy
from passsearch.transforms.choices import Choice, Generality, Opening, Situation
from passsearch.transforms.transform import Optimising, Stage, Steps, Transform

# The core of -O3 spelled out, so that its order can be permuted.
SPELLED_OUT = (
    "instcombine,simplifycfg,reassociate,loop-rotate,licm,simple-loop-unswitch,instcombine,indvars,"
    "loop-unroll-full,sroa,gvn,sccp,instcombine,jump-threading,correlated-propagation,dse,licm,loop-unroll,sroa,"
    "instcombine,licm,simplifycfg"
)
STARTS = (
    DEFAULT_PASSES,
    "default<O2>",
    "default<O1>",
    "default<Os>",
    SPELLED_OUT,
    f"{DEFAULT_PASSES},{DEFAULT_PASSES}",
    f"loop-rotate,licm,{DEFAULT_PASSES}",
    f"{DEFAULT_PASSES},separate-const-offset-from-gep,gvn,slsr,nary-reassociate",
    "instcombine,loop-rotate,licm,gvn,loop-unroll,instcombine",
)
_INSERTABLE = sorted((FUNCTION_PASSES | LOOP_PASSES) - {"lcssa", "loop-simplify", "mem2reg", "loop-reduce"})
_MAX_LENGTH = 40


_UNROLL = "unroll"
# nvcc unrolls a short loop over a local array whole, so that the array stays in registers. By default LLVM does not.
_FULL_UNROLLING = 1500
_SWITCHES = {
    "disable-lsr": 1,
    "disable-machine-licm": 1,
    "disable-machine-sink": 1,
    "enable-pre": 0,
    "indvars-widen-indvars": 0,
    "nvptx-sched4reg": 1,
    "two-entry-phi-node-folding-threshold": 16,
}


class _Setting(Transform):
    """It suits any kernel, so a skill's is taken as it is."""

    STAGE = Stage.PASSES
    PART = "passes and options"

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence[Steps], block: Dim3) -> Sequence[Steps]:
        return [tuple(cls.model_validate(lesson.options) for lesson in lessons)]

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {}


class Passes(_Setting):
    NAME = "passes"
    SUMMARY = "Runs LLVM's passes in this order."
    IS_IMPLIED = True
    pipeline: Pipeline = ""

    def configure(self, settings: Optimising) -> None:
        settings.pipeline = self.pipeline

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        def mutate(steps: Steps, chance: random.Random) -> Steps:
            return tuple(
                cls(pipeline=mutate_pipeline(step.pipeline, chance)) for step in steps if isinstance(step, cls)
            )

        return [Choice(cls.NAME, [(cls(pipeline=start),) for start in STARTS], 2, mutate, mutation_weight=5)]

    @property
    def complexity(self) -> int:
        return len(self.pipeline.split(","))

    def plainest(self) -> Self:
        return self.replace(pipeline=DEFAULT_PASSES)

    def cuts(self) -> Sequence[Callable[[Self], Self | None]]:
        names = (name for name in dict.fromkeys(split_pipeline(self.pipeline)) if "default" not in name)
        return [*super().cuts(), *(methodcaller("without", name) for name in names)]

    def without(self, name: str) -> Self:
        return self.replace(pipeline=",".join(kept for kept in split_pipeline(self.pipeline) if kept != name))

    def lesson(self, block: Dim3) -> Named | None:
        return None if self.pipeline == DEFAULT_PASSES else self.stored

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return steps[0].pipeline

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        if (pipeline := steps[0].pipeline) == DEFAULT_PASSES:
            return ["Compiles with LLVM's standard -O3 passes."]
        return [f"Compiles with LLVM, running {pipeline.replace(',', ', ') or 'no passes'}."]


class LlvmOption(_Setting):
    NAME = "llvm-option"
    SUMMARY = "Sets one of LLVM's options, such as unroll-count."
    REPEATS = True
    name: str
    value: int

    @model_validator(mode="after")
    def _allowed(self) -> Self:
        check_options({self.name: self.value})
        return self

    def configure(self, settings: Optimising) -> None:
        settings.options[self.name] = self.value

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        whole = (cls(name="unroll-threshold", value=_FULL_UNROLLING),)
        values = [(), *map(unrolling, (1, 2, 4, 8, 16, 32, 64, 128)), unrolling(0, 1000), unrolling(0, 4000), whole]
        levels = Generality.FEW_SIZES, Generality.ALL_SIZES
        openings = [Opening(whole, level, turn=0) for level in levels]
        openings += [Opening((*unrolling(n), *roomy(situation)), level, 1) for n in (16, 32, 8) for level in levels]
        switches = [Choice(name, [(), (cls(name=name, value=value),)]) for name, value in _SWITCHES.items()]
        return [Choice(_UNROLL, values, weight=6, openings=openings)] * situation.summary.has_loops + switches

    @property
    def growth(self) -> float:
        """Only a part of a kernel is loops, and many of those have fewer turns than the count."""
        return math.sqrt(self.value) if self.name == f"{_UNROLL}-count" else 1

    @classmethod
    def topic(cls, options: dict[str, Any]) -> str:
        """The options for unrolling work only together."""
        return _UNROLL if options["name"].startswith(_UNROLL) else str(options["name"])

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        return {step.name: step.value for step in steps if step.name in ("unroll-count", "unroll-threshold")}

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return ", ".join(f"{step.name}={step.value}" for step in steps)

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        options, sentences = {step.name: step.value for step in steps}, []
        if (count := options.pop("unroll-count", None)) is not None:
            sentences.append(f"Unrolls loops {count} times." if count > 1 else "Does not unroll loops.")
        if options:
            sentences.append(f"Sets LLVM's {listed([f'{name} to {value}' for name, value in options.items()])}.")
        return sentences


def unrolling(count: int, threshold: int = 0) -> Steps:
    """With no count, LLVM chooses one."""
    threshold = threshold or 40 * count + 300
    values = {"count": count, "partial-threshold": threshold, "runtime": int(count > 1), "threshold": threshold}
    return tuple(LlvmOption(name=f"{_UNROLL}-{name}", value=value) for name, value in values.items() if value)


class Codegen(_Setting):
    NAME = "codegen"
    SUMMARY = "Sets the level of LLVM's back end."
    level: Annotated[int, Field(ge=1, le=TOP_LEVEL)]

    def configure(self, settings: Optimising) -> None:
        settings.codegen_level = self.level

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        return [Choice(cls.NAME, [(), (cls(level=1),)])]

    @property
    def complexity(self) -> int:
        return 0

    @classmethod
    def brief(cls, steps: Sequence[Self]) -> str:
        return f"code generation level {steps[0].level}"

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Generates code at level {steps[0].level} of {TOP_LEVEL}."]


def mutate_pipeline(pipeline: str, chance: random.Random) -> str:
    """Inserts, drops, moves or swaps passes, or shuffles a short stretch of them."""
    passes = split_pipeline(pipeline)
    change = chance.choice(("insert", "insert", "drop", "move", "swap", "shuffle")) if len(passes) > 1 else "insert"
    first, second = (chance.randrange(max(1, len(passes))) for _ in range(2))
    if change == "insert" and len(passes) < _MAX_LENGTH:
        passes.insert(chance.randint(0, len(passes)), chance.choice(_INSERTABLE))
    elif change == "move":
        passes.insert(second, passes.pop(first))
    elif change == "swap":
        passes[first], passes[second] = passes[second], passes[first]
    elif change == "shuffle":
        stretch = passes[first : first + 5]
        passes[first : first + 5] = chance.sample(stretch, len(stretch))
    else:
        del passes[first]
    return ",".join(passes)
