"""A kernel may wait for the one before it in its stream, and trigger the start of the one after."""

from passsearch.analysis.control.graph import Graph
from passsearch.analysis.effects import Effect, effects_of
from passsearch.llvm.module import Module
from passsearch.llvm.values import Value


def is_wait(instruction: Value) -> bool:
    return "griddepcontrol.wait" in (instruction.assembly or "")


def may_change_blocks(module: Module) -> bool:
    """Whether the next kernel starts no sooner, as against the one before, if threads move to other blocks.

    Any one thread triggers for its whole block. So all must wait before they trigger, or none.
    """
    calls = [value for value in module.instructions if effects_of(value) == Effect.SEQUENCING]
    waits = list(filter(is_wait, calls))
    triggers = [call for call in calls if call not in waits]
    if not (waits and triggers):
        return True
    function = next(function for function in module.definitions if calls[0].block in function.blocks)
    graph = Graph(function)

    def comes_first(one: Value, other: Value) -> bool:
        if one.block == other.block:
            return calls.index(one) < calls.index(other)
        return graph.dominates(one.block, other.block)

    orders = (waits, triggers), (triggers, waits)
    return any(all(any(comes_first(a, b) for a in early) for b in late) for early, late in orders)
