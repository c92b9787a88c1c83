"""Issues loads in batches, ahead of the branches, divisions and barriers that ptxas moves none across."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import Field

from passsearch.analysis.control.graph import EXIT, Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.effects import Effect, effects_of
from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recipe import Route
from passsearch.formats.recording import Launch
from passsearch.llvm.builder import Builder
from passsearch.llvm.module import KernelIr, Module
from passsearch.llvm.types import GLOBAL_SPACE, Type
from passsearch.llvm.values import Op, Value, instructions_of
from passsearch.transforms.bounds import roomy
from passsearch.transforms.choices import Choice, Generality, Opening, Situation, Survey
from passsearch.transforms.passes import unrolling
from passsearch.transforms.transform import Optimising, Stage, Transform

# ptxas gives these a slow path, and so a branch.
_BRANCHING = ("llvm.sqrt", "llvm.nvvm.sqrt.r", "llvm.nvvm.div.r", "llvm.nvvm.rcp.r")

# Instructions in their order, each with whether it runs whenever the first does.
_Stretch = list[tuple[Value, bool]]


class EarlyLoads(Transform):
    NAME = "early-loads"
    SUMMARY = "Issues so many loads together, ahead of branches, divisions and barriers."
    STAGE = Stage.PASSES
    count: Annotated[int, Field(ge=2, le=128)] = 16

    def configure(self, settings: Optimising) -> None:
        """It comes last, when loops have been unrolled and no pass could move a load back."""
        settings.finishing.append(self._batch)

    def _batch(self, module: Module) -> None:
        for function in module.definitions:
            for stretch in list(_stretches(function)):
                for first, following in list(_batches(stretch, self.count)):
                    place = next(i for i in _after(first) if i not in following)
                    builder = Builder(module, place)
                    for instruction in following:
                        builder.move_here(instruction)

    @classmethod
    def survey(cls, ir: KernelIr, summary: KernelSummary, launch: Launch) -> Survey:
        """Unrolling has yet to bring a division or a barrier between loads, so one anywhere counts."""
        _, kernel = ir.open()
        repeated = {block for loop in find_loops(Graph(kernel)) for block in loop.blocks}

        def has_several_loads(stretch: _Stretch) -> bool:
            loads = [i for i, is_certain in stretch if is_certain and _is_far_load(i)]
            return len(loads) > 1 or any(load.block in repeated for load in loads)

        loading = list(filter(has_several_loads, _stretches(kernel)))
        has_branches = any(not is_certain for stretch in loading for _, is_certain in stretch)
        is_held_up = has_branches or (bool(loading) and any(map(_splits_code, kernel.instructions)))
        return Survey(((cls().stored,),) * is_held_up)

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        if not situation.survey.offers:
            return []
        starts = [(cls(count=count), *unrolling(turns), *roomy(situation)) for count, turns in ((16, 8), (32, 16))]
        openings = [*map(Opening, starts), Opening((cls(),)), Opening(starts[0], Generality.ALL_SIZES)]
        return [Choice(cls.NAME, [(), *((cls(count=count),) for count in (4, 8, 16, 32, 64))], 3, openings=openings)]

    @classmethod
    def features(cls, steps: Sequence[Self], route: Route) -> dict[str, float]:
        """The model follows the code itself."""
        return {}

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Issues up to {steps[0].count} loads together, ahead of branches, divisions and barriers."]


def _stretches(function: Value) -> Iterator[_Stretch]:
    """The longest pieces of code that have one way in, one way out and no cycle."""
    graph, taken = Graph(function), set[int]()
    rank = {block: place for place, block in enumerate(graph.blocks)}
    for block in graph.blocks:
        stretch: _Stretch = []
        while block not in taken:
            taken.add(block)
            stretch += ((instruction, True) for instruction in instructions_of(block))
            if (meeting := graph.meeting(block)) == EXIT:
                break
            between = graph.controlled(block)
            edges = [(source, target) for target in (*between, meeting) for source in graph.predecessors[target]]
            if not all((source == block or source in between) and rank[source] < rank[to] for source, to in edges):
                break
            stretch += ((i, False) for side in sorted(between, key=rank.__getitem__) for i in instructions_of(side))
            block = meeting
        yield stretch


def _batches(stretch: _Stretch, count: int) -> Iterator[tuple[Value, list[Value]]]:
    """Each batch's first load, and what can follow it at once: the other loads, and all that their addresses need."""
    place = 0
    while place < len(stretch):
        first, is_certain = stretch[place]
        place += 1
        if not (is_certain and _is_far_load(first)):
            continue
        # For what could move, how many loads it waits for in a row. None for what must stay.
        waits: dict[Value, int | None] = {first: 0}
        loads, has_passed_writes = [first], False
        while place < len(stretch) and len(loads) < count and not _is_a_wall(stretch[place][0]):
            instruction, is_certain = stretch[place]
            depth = _depth(instruction, waits) if is_certain else None
            if is_certain and _is_far_load(instruction):
                if depth is None or (has_passed_writes and not _reads_constants(instruction)):
                    break
                loads.append(instruction)
            elif instruction.op == Op.PHI or effects_of(instruction):
                depth = None
            has_passed_writes |= bool(effects_of(instruction) & ~Effect.READS)
            waits[instruction], place = depth, place + 1
        needed = set(loads)
        for instruction in reversed(waits):
            needed.update(instruction.operands if instruction in needed else ())
        yield first, sorted((i for i in waits if i in needed and i != first), key=lambda i: waits[i] or 0)


def _depth(instruction: Value, waits: dict[Value, int | None]) -> int | None:
    depth = 0
    for operand in (operand for operand in instruction.operands if operand in waits):
        if (own := waits[operand]) is None:
            return None
        depth = max(depth, own + _is_far_load(operand))
    return depth


def _after(instruction: Value) -> list[Value]:
    block = instructions_of(instruction.block)
    return block[block.index(instruction) + 1 :]


def _is_far_load(instruction: Value) -> bool:
    """From global memory, as far as its address shows."""
    if effects_of(instruction) != Effect.READS:
        return False
    base = instruction.operand(0).origin
    return instruction.op == Op.CALL or (base.op != Op.ALLOCA and base.type.address_space <= GLOBAL_SPACE)


def _reads_constants(load: Value) -> bool:
    """Assembly that only reads goes through the non-coherent cache."""
    return load.op == Op.CALL or load.has_metadata("invariant.load")


def _is_a_wall(instruction: Value) -> bool:
    """Whether it could end the thread, never return, or wait for memory to become valid."""
    effects, name = effects_of(instruction), instruction.called_name
    if effects & (Effect.ORDERED | Effect.UNKNOWN | Effect.SEQUENCING):
        return True
    if instruction.op != Op.CALL or instruction.assembly is not None or effects & Effect.BARRIER:
        return False
    is_command = instruction.type == Type.void() and not name.startswith(("llvm.assume", "llvm.lifetime"))
    return is_command or not name.startswith("llvm.")


def _splits_code(instruction: Value) -> bool:
    is_division = instruction.op == Op.FDIV or instruction.called_name.startswith(_BRANCHING)
    return is_division or Effect.BARRIER in effects_of(instruction)
