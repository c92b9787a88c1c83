"""Tells LLVM that pointer arguments do not overlap.

The `noalias` attribute would also let LLVM move loads across barriers and untraced stores. Alias scopes
speak only of the accesses that carry them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

from passsearch.analysis.accesses import Access, Elsewhere, Trace
from passsearch.analysis.ranges import MAX_GRID_X
from passsearch.analysis.reach.extents import Extents, access_extents
from passsearch.analysis.reach.formulas import as_text
from passsearch.analysis.summary import integer_arguments
from passsearch.formats.document import Dim3
from passsearch.formats.guard import DisjointPointer, FixedInteger, ForwardPremises, Slot
from passsearch.formats.recipe import Route
from passsearch.guard.disjoint import AreDisjoint
from passsearch.llvm.module import Module
from passsearch.llvm.values import Op, Value, metadata
from passsearch.transforms.choices import Choice, Situation
from passsearch.transforms.facts.promises import Restrict
from passsearch.transforms.transform import Rewriting, Stage, Transform

_FARTHEST = 1 << 62
_SYNCHRONISING = ("membar", "fence", "acquire", "volatile", "relaxed", "griddepcontrol")


class NoAlias(Transform):
    NAME = "no-alias"
    SUMMARY = "Takes the pointer arguments not to overlap, so that values can stay in registers."
    STAGE = Stage.FACTS

    def inspect(self, work: Rewriting) -> None:
        """The proofs are easiest on the code as it was written."""
        recipe = work.recipe
        work.findings[self.NAME] = prove_reach(work.module, work.kernel, recipe.scalars, recipe.grid, recipe.block)

    def rewrite(self, work: Rewriting) -> None:
        if not (reach := work.findings[self.NAME]).is_complete:
            reach = prove_reach(work.module, work.kernel, work.recipe.scalars, work.grid, work.block, work.is_remapped)
        if pointers := apply_no_alias(work.module, work.kernel, reach):
            premises = reach.premises if any(pointer.forward for pointer in pointers) else None
            formulas, is_promised = as_text(reach.extents.formulas), Restrict().stored in work.recipe.steps
            work.conditions.append(
                AreDisjoint(pointers=pointers, premises=premises, formulas=formulas, is_promised=is_promised)
            )

    @classmethod
    def choices(cls, situation: Situation) -> Sequence[Choice]:
        on = (cls(),)
        return [Choice(cls.NAME, [(), on], favourites=(on, on, on))] if len(situation.summary.pointers) > 1 else []

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [cls.SUMMARY]


class Reach(NamedTuple):
    """What is proved of the bytes that each pointer reaches."""

    # The pointers that cannot be the end of an array.
    forward: frozenset[Slot]
    far: dict[Slot, int]
    premises: ForwardPremises
    extents: Extents
    # If not, a pass can still trace an access to a pointer, and nothing here would cover it.
    is_complete: bool


def prove_reach(
    module: Module,
    kernel: Value,
    scalars: Sequence[FixedInteger],
    grid: Dim3 | None,
    block: Dim3 | None,
    is_remapped: bool = False,
) -> Reach:
    trace = Trace(module, kernel)
    places: dict[Slot, list[int]] = defaultdict(list)
    for access in trace.accesses:
        for slot in access.slots:
            places[slot].append(access.roots[slot].least)
    return Reach(
        frozenset(slot for slot in places if _is_forward(slot, trace.accesses)),
        {slot: min(max(found), _FARTHEST) for slot, found in places.items()},
        ForwardPremises(max_grid_x=MAX_GRID_X, small=integer_arguments(module, trace, trace.ranges.assumed)),
        access_extents(trace, scalars, grid, block, is_remapped),
        not any(Elsewhere.UNKNOWN in access.roots for access in trace.accesses),
    )


def apply_no_alias(module: Module, kernel: Value, reach: Reach) -> tuple[DisjointPointer, ...]:
    """Returns what the guard must check."""
    trace = Trace(module, kernel)
    by_instruction: dict[Value, list[Access]] = defaultdict(list)
    for access in trace.accesses:
        by_instruction[access.instruction].append(access)
    scoped = {
        instruction: accesses
        for instruction, accesses in by_instruction.items()
        if instruction.assembly is None and all(access.is_traced or access.is_private for access in accesses)
    }
    traced = [access for access in trace.accesses if access.is_traced]
    slots = sorted({slot for access in traced for slot in access.slots})
    written = {slot for access in traced if access.writes for slot in access.slots}
    domain = metadata(["passsearch"])
    scopes = {slot: metadata([f"argument {slot[0]}+{slot[1]}", domain]) for slot in slots}
    private = metadata(["private", domain])
    knows_every_write = _knows_every_write(module, trace)
    for instruction, accesses in scoped.items():
        own = sorted({slot for access in accesses for slot in access.slots})
        inside = [scopes[slot] for slot in own] + [private] * any(access.is_private for access in accesses)
        outside = [scope for scope in (*scopes.values(), private) if scope not in inside]
        instruction.set_metadata("alias.scope", metadata(inside))
        instruction.set_metadata("noalias", metadata(outside))
        is_load = instruction.op == Op.LOAD and instruction.is_plain_access
        if knows_every_write and is_load and own and written.isdisjoint(own):
            instruction.set_metadata("invariant.load", metadata([]))
    return tuple(
        DisjointPointer(
            parameter=slot[0],
            offset=slot[1],
            written=slot in written,
            forward=slot in reach.forward,
            far=reach.far.get(slot, 0),
            extent=reach.extents.fixed.get(slot),
            formula=reach.extents.varying.get(slot),
        )
        for slot in slots
    )


def _knows_every_write(module: Module, trace: Trace) -> bool:
    """Whether an array that no traced store touches stays constant during the launch."""
    if any(access.writes and not (access.is_traced or access.is_private) for access in trace.accesses):
        return False
    # After a fence or a polling load, a kernel may read what another kernel or the host has just written.
    for instruction in module.instructions:
        polls = instruction.op == Op.LOAD and not instruction.is_plain_access
        text = instruction.assembly or instruction.called_name
        if polls or instruction.op == Op.FENCE or any(word in text for word in _SYNCHRONISING):
            return False
    return True


def _is_forward(slot: Slot, accesses: list[Access]) -> bool:
    """A pointer is not the end of an array if, whenever it is used, it is also used at an offset from 0 up."""
    own = [access for access in accesses if slot in access.roots]
    blocks = {a.instruction.block for a in own if len(a.roots) == 1 and a.roots[slot].is_forward and a.elements}
    return all(access.roots[slot].is_forward or access.instruction.block in blocks for access in own)
