"""What the restructuring steps share: which kernels they take, and the form that they take them in."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from passsearch.analysis.dependent_launches import may_change_blocks
from passsearch.analysis.effects import GEOMETRY, REPORTING, Effect, effects_of
from passsearch.analysis.ranges import REGISTER
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import Named
from passsearch.formats.recipe import Route
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Value, terminator
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.transform import Optimising, Rewriting, Steps, Transform

INDEX_BITS = 32
# A trait of kernels.
PROMISING = "restructurable"
UNROLLED_INSTRUCTIONS = 1500
_BARRIER, _GROUP_BARRIER = "llvm.nvvm.barrier.cta.sync.aligned.all", "llvm.nvvm.barrier.cta.sync.all"
_WARP_OPERATION = re.compile(r"llvm\.nvvm\.(?:(?:shfl|vote|match|redux|bar\.warp)\b.*\bsync|read\.ptx\.sreg\.lane)")
_HARMLESS = (*REPORTING, f"{REGISTER}warpsize")
_COMBINE = "instcombine<no-verify-fixpoint>,simplifycfg"
_HOIST = f"{_COMBINE},loop-mssa(loop-rotate,licm),gvn,{_COMBINE},loop(indvars,loop-deletion,loop-unroll-full),sroa"
_CANONICAL = "lower-switch,mergereturn,loop-simplify,lcssa"


@dataclass
class Company:
    """How a kernel's threads work together."""

    has_barriers: bool = False
    has_warp_operations: bool = False
    has_shared_memory: bool = False
    # With other kernels, and so no reason for its threads to stay together.
    is_sequenced: bool = False

    def __bool__(self) -> bool:
        return self.has_barriers or self.has_warp_operations or self.has_shared_memory


class Restructuring(Transform):
    PART = TOPIC = "restructuring"
    RULES_OUT_WAITING = True
    # Otherwise a thread could touch memory for another, before it has itself waited for the kernel before.
    KEEPS_EACH_THREADS_ORDER: ClassVar[bool] = False

    def inspect(self, work: Rewriting) -> None:
        if not work.recipe.block:
            raise DeclinedError(f"the step {self.NAME} needs the block that launches have")
        work.findings[self.NAME] = company = company_of(work.module, work.kernel)
        if company.is_sequenced and not self.KEEPS_EACH_THREADS_ORDER:
            raise DeclinedError(f"the step {self.NAME} could break its programmatic dependency on another kernel")

    def configure(self, settings: Optimising) -> None:
        """The back end merges accesses too, but only after it has hidden that they are neighbours."""
        settings.afterwards.append("function(infer-alignment,load-store-vectorizer)")

    def company(self, work: Rewriting) -> Company:
        found: Company = work.findings[self.NAME]
        return found

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        """`jam` offers them all."""
        return []

    def lesson(self, block: Dim3) -> Named:
        """Its numbers are ranked afresh for each kernel."""
        return Named(name=self.NAME)

    @classmethod
    def adoptions(cls, lessons: Sequence[Named], offered: Sequence[Steps], block: Dim3) -> Sequence[Steps]:
        return [steps for steps in offered if {step.NAME for step in steps} == {lesson.name for lesson in lessons}]

    @classmethod
    def lesson_words(cls, lesson: Named) -> str:
        return lesson.name

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        """The model follows the code itself."""
        return {}


def company_of(module: Module, kernel: Value) -> Company:
    """Declines a kernel whose threads could wait for one another but at a barrier, or could tell where they run."""
    company, own = Company(has_shared_memory=bool(module.shared_variables)), set(kernel.blocks)
    for instruction in module.instructions:
        name, effects = instruction.called_name, effects_of(instruction)
        is_placed = is_barrier(instruction) or is_warp_operation(instruction)
        if (is_placed or name in GEOMETRY) and instruction.block not in own:
            raise DeclinedError("a function that is not inlined works with threads")
        company.has_barriers |= is_barrier(instruction)
        company.has_warp_operations |= is_warp_operation(instruction)
        company.is_sequenced |= effects == Effect.SEQUENCING
        if is_placed or name in _HARMLESS or is_tally(instruction) or effects == Effect.SEQUENCING:
            continue
        if effects & Effect.ORDERED:
            raise DeclinedError("it has fences, volatile accesses or atomics whose results it uses")
        is_command = name.startswith("llvm.nvvm.") and instruction.type == Type.void()
        if is_command or effects & ~(Effect.READS | Effect.WRITES):
            raise DeclinedError(f"it uses {name or 'inline assembly'}, which ties a thread to its place")
    if company.is_sequenced and not may_change_blocks(module):
        raise DeclinedError("only some of its threads wait for the kernel before, ahead of triggering the one after")
    return company


def is_barrier(instruction: Value) -> bool:
    return instruction.called_name in (_BARRIER, _GROUP_BARRIER) and instruction.operand(0).integer == 0


def is_warp_operation(instruction: Value) -> bool:
    if instruction.assembly is not None:
        return effects_of(instruction) == Effect.COLLECTIVE
    return bool(_WARP_OPERATION.match(instruction.called_name))


def is_tally(instruction: Value) -> bool:
    """An atomic that tells its thread nothing, orders nothing, and works among all blocks."""
    return instruction.op == Op.ATOMICRMW and not instruction.users and instruction.is_relaxed_among_blocks


def simplify(module: Module) -> None:
    """What a thread can keep in registers is found best while there is one of it."""
    module.run(f"function(sroa,{_HOIST},{_HOIST},dse,correlated-propagation,{_COMBINE},{_CANONICAL})")


def return_to(module: Module, blocks: Iterable[int], target: int) -> None:
    """Threads that would have ended in these blocks go on there."""
    for end in (end for end in map(terminator, blocks) if end.op == Op.RETURN):
        Builder(module, end).branch(target)
        end.erase()


def barrier(builder: Builder) -> None:
    builder.call(_BARRIER, Type.void(), [integer(0)])


def integer(value: int, bits: int = INDEX_BITS) -> Value:
    return Value.constant(Type.integer(bits), value)


def register(builder: Builder, name: str, end: int | None = None) -> Value:
    if end == 1:
        return integer(0)
    value = builder.call(f"{REGISTER}{name}", Type.integer(INDEX_BITS), [])
    if end:
        value.set_range(end)
    return value


def position(builder: Builder, block: Dim3, axes: str = "xyz") -> Value:
    """A thread's number among those of its block that differ along these axes."""
    terms, count = [(integer(0), 1)], 1
    for axis, extent in zip("xyz", block, strict=True):
        if axis in axes:
            terms.append((register(builder, f"tid.{axis}", extent), count))
            count *= extent
    return builder.index(*terms)
