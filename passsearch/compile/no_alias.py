"""Tells LLVM that pointer arguments do not overlap.

The `noalias` attribute would also let LLVM move loads across barriers and untraced stores. Alias scopes
speak only of the accesses that carry them.
"""

from collections import defaultdict
from typing import NamedTuple

from passsearch.formats.guard import DisjointPointer, ForwardPremises, Slot
from passsearch.ir.accesses import Access, Trace
from passsearch.ir.llvm.module import Module
from passsearch.ir.llvm.values import Op, Value, metadata
from passsearch.ir.ranges import MAX_GRID_X
from passsearch.ir.summary import integer_arguments

_SYNCHRONISING = ("membar", "fence", "acquire", "volatile", "relaxed", "griddepcontrol")


class Forward(NamedTuple):
    """The pointers that cannot be the end of an array, and what that proof assumes."""

    slots: frozenset[Slot]
    premises: ForwardPremises


def prove_forward(module: Module, kernel: Value) -> Forward:
    trace = Trace(module, kernel)
    slots = {slot for access in trace.accesses for slot in access.slots}
    premises = ForwardPremises(max_grid_x=MAX_GRID_X, small=integer_arguments(module, trace, trace.ranges.assumed))
    return Forward(frozenset(slot for slot in slots if _is_forward(slot, trace.accesses)), premises)


def apply_no_alias(module: Module, kernel: Value, forward: frozenset[Slot]) -> tuple[DisjointPointer, ...]:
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
        DisjointPointer(parameter=slot[0], offset=slot[1], written=slot in written, forward=slot in forward)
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
