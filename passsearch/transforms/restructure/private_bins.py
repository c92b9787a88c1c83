"""Gathers a block's integer atomics in shared memory, and adds each counter to its array once, at the end."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator

from passsearch.analysis.accesses import Access, Elsewhere, Trace
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.uniformity import THREADS, Uniformity
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.guard import Slot
from passsearch.formats.recipe import Route
from passsearch.llvm.builder import Builder, new_block
from passsearch.llvm.cloning import clone, prepend_block, split_before
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type, TypeKind
from passsearch.llvm.values import Op, Predicate, Value, terminator
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.transforms.restructure.covering import ROOM_FOR_ARRAYS
from passsearch.transforms.restructure.restructuring import (
    Restructuring,
    barrier,
    integer,
    is_barrier,
    is_tally,
    is_warp_operation,
    position,
    return_to,
)
from passsearch.transforms.transform import Rewriting, Stage

MOST_BINS = 8192
# By LLVM's number for an atomic's operation: the 64-bit value that changes nothing.
_NEUTRAL = {1: 0, 3: -1, 5: 0, 6: 0, 7: -(1 << 63), 8: (1 << 63) - 1, 9: 0, 10: -1}


class Tallies(NamedTuple):
    """What all accesses to one array are."""

    operation: int
    bits: int


class PrivateBins(Restructuring):
    NAME = "private-bins"
    SUMMARY = "Gathers integer atomics with unused results in a block's own counters first."
    STAGE = Stage.ATOMICS
    bins: Annotated[int, Field(ge=1, le=MOST_BINS)] = 256
    copies: Annotated[int, Field(ge=1, le=WARP_SIZE)] = 1

    @field_validator("bins")
    @classmethod
    def _power_of_two(cls, bins: int) -> int:
        if bins.bit_count() > 1:
            raise ValueError("it must be a power of two")
        return bins

    def inspect(self, work: Rewriting) -> None:
        super().inspect(work)
        trace = Trace(work.module, work.kernel)
        work.findings[Tallies.__name__] = tallied_arrays(trace)
        arrays = {root for access in trace.accesses for root in access.roots} - {Elsewhere.PRIVATE}
        if len(arrays) > 1 and not work.recipe.no_alias:
            raise DeclinedError("without no-alias, another pointer could reach the counters")

    def rewrite(self, work: Rewriting) -> None:
        module, kernel, arrays = work.module, work.kernel, work.findings[Tallies.__name__]
        assert work.block
        _check_meetings(module, kernel)
        if module.shared_bytes + sum(self.bins * self.copies * t.bits // 8 for t in arrays.values()) > ROOM_FOR_ARRAYS:
            raise DeclinedError("so many counters do not fit into shared memory")
        blocks = kernel.blocks
        accesses = [access for access in Trace(module, kernel).accesses if access.instruction.block in blocks]
        builder, body = prepend_block(module, kernel)
        every = {slot: _Counters(builder, kernel, slot, found, self, work.block) for slot, found in arrays.items()}
        for counters in every.values():
            counters.clear(builder)
        barrier(builder)
        builder.branch(body)
        return_to(module, blocks, end := new_block(body))
        for slot, counters in every.items():
            for access in (found for found in accesses if found.slots == [slot] and _kind(found) == arrays[slot]):
                counters.divert(access.instruction)
        builder.move_to(end)
        barrier(builder)
        for counters in every.values():
            counters.flush(builder)
        builder.leave()

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        sets = f"{steps[0].copies} sets of " * (steps[0].copies > 1)
        return [f"Gathers a block's atomics in {sets}{steps[0].bins} counters of its own first."]


def tallied_arrays(trace: Trace) -> dict[Slot, Tallies]:
    """Those that the kernel touches only with one kind of integer atomic, whose order therefore cannot matter."""
    if any(Elsewhere.UNKNOWN in access.roots for access in trace.accesses):
        raise DeclinedError("a pointer that was loaded or computed could reach the counters")
    kinds: dict[Slot, set[Tallies | None]] = defaultdict(set)
    for access in trace.accesses:
        for slot in access.slots:
            kinds[slot].add(_kind(access))
    found = {slot: kind for slot, seen in sorted(kinds.items()) if len(seen) == 1 and (kind := seen.pop())}
    if not found:
        raise DeclinedError("no array is touched only by one kind of integer atomic with an unused result")
    return found


def _kind(access: Access) -> Tallies | None:
    atomic = access.instruction
    if len(access.roots) > 1 or not is_tally(atomic) or atomic.type.kind != TypeKind.INTEGER:
        return None
    kind = Tallies(atomic.atomic_operation, atomic.type.bits)
    return kind if kind.operation in _NEUTRAL and kind.bits in (32, 64) else None


def _check_meetings(module: Module, kernel: Value) -> None:
    """A thread that has finished now waits for the others, so they must not wait for it."""
    graph = Graph(kernel)
    uniformity = Uniformity(module, kernel, graph, find_loops(graph))
    meetings = (value for value in kernel.instructions if is_barrier(value) or is_warp_operation(value))
    if any(uniformity.parted(meeting.block) & THREADS for meeting in meetings):
        raise DeclinedError("some threads may skip a barrier or a warp operation")


class _Counters:
    """They stand for the start of an array. An atomic beyond them goes to the array, as before."""

    def __init__(
        self, builder: Builder, kernel: Value, slot: Slot, kind: Tallies, step: PrivateBins, block: Dim3
    ) -> None:
        self._module, self._operation, self._size, self._step = builder.module, kind.operation, kind.bits // 8, step
        self._neutral = integer(_NEUTRAL[kind.operation] >> 64 - kind.bits, kind.bits)
        self._shared = self._module.add_shared("bins", self._neutral.type.array_of(step.copies * step.bins), self._size)
        self._threads, self._thread = math.prod(block), position(builder, block)
        self._copy = builder.binary(Op.UREM, builder.binary(Op.UDIV, self._thread, WARP_SIZE), step.copies)
        self._array = kernel.parameters[slot[0]]
        if kernel.has_attribute("byval", slot[0] + 1):
            self._array = builder.load(Type.pointer(), builder.advance(self._array, integer(slot[1])), 8)

    def clear(self, builder: Builder) -> None:
        with builder.counting(self._thread, self._step.copies * self._step.bins, self._threads) as index:
            builder.store(self._neutral, self._counter(builder, integer(0), index), self._size)

    def divert(self, atomic: Value) -> None:
        pointer, value = atomic.operands
        before, rest = split_before(self._module, atomic), atomic.block
        terminator(before).erase()
        builder, near, far = Builder.at_end(self._module, before), new_block(rest), new_block(rest)
        addresses = (builder.cast(Op.PTRTOINT, end, Type.integer(64)) for end in (pointer, self._array))
        offset = builder.binary(Op.SUB, *addresses)
        beyond = builder.binary(Op.AND, offset, ~((self._step.bins - 1) * self._size))
        builder.branch_if(builder.compare(Predicate.EQ, beyond, 0), near, far)
        builder.move_to(near)
        index = builder.binary(Op.UDIV, builder.resize(offset, self._thread.type), self._size)
        builder.atomic(self._operation, self._counter(builder, self._copy, index), value, "block")
        builder.branch(rest)
        builder.move_to(far)
        clone(builder, atomic, {})
        builder.branch(rest)
        atomic.erase()

    def flush(self, builder: Builder) -> None:
        with builder.counting(self._thread, self._step.bins, self._threads) as index:
            first, *others = (self._counter(builder, integer(copy), index) for copy in range(self._step.copies))
            for other in others:
                builder.atomic(self._operation, first, builder.load(self._neutral.type, other, self._size), "block")
            total = builder.load(self._neutral.type, first, self._size)
            # A counter that nothing has changed may lie outside the array.
            with builder.only_if(builder.compare(Predicate.NE, total, self._neutral)):
                place = builder.offset(self._array, builder.index((index, self._size)))
                builder.atomic(self._operation, place, total, "")

    def _counter(self, builder: Builder, copy: Value, index: Value) -> Value:
        return builder.advance(self._shared, builder.index((copy, self._step.bins * self._size), (index, self._size)))
