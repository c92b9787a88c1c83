"""The condition that pointers do not overlap. disjoint.hpp is its other half."""

import itertools
from pathlib import Path
from typing import NamedTuple

from passsearch.formats.guard import SMALL_LIMIT, DisjointPointer, ForwardPremises
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.conditions import Condition, address_cpp, integer_cpp
from passsearch.guard.rule import argument_words

_SINGLY_MAPPED = ("device", "pool", "managed")
_Span = tuple[int, int]


class _Reach(NamedTuple):
    written: bool
    extent: _Span | None
    allocations: _Span


class AreDisjoint(Condition):
    NAME = "disjoint"
    SUPPORT = Path(__file__).with_suffix(".hpp").read_text()
    ASKS_THE_DRIVER = True
    pointers: tuple[DisjointPointer, ...]
    premises: ForwardPremises | None = None

    def refusal(self, recording: Recording) -> str:
        reaches, is_proved = [], self._premises_hold(recording.launch)
        for pointer in self.pointers:
            if address := recording.launch.integer(pointer.slot):
                if not (reach := _reach(pointer, address, is_proved and pointer.forward, recording)):
                    return "a pointer is not into memory from cudaMalloc, cudaMallocAsync or cudaMallocManaged"
                reaches.append(reach)
        for one, other in itertools.combinations(reaches, 2):
            are_apart = one.extent and other.extent and not _meet(one.extent, other.extent)
            if (one.written or other.written) and not are_apart and _meet(one.allocations, other.allocations):
                return "two pointers may reach one allocation"
        return ""

    def cpp(self) -> str:
        premises = ["false"]
        if self.premises:
            premises = [f"launch.grid.x <= {self.premises.max_grid_x}u"]
            premises += [f"uint64_t({integer_cpp(small)}) <= {SMALL_LIMIT}u" for small in self.premises.small]
        rows = (
            f"Pointer{{{address_cpp(p)}, {int(p.written)}, {int(p.forward)}, {p.far}, {first}, {end}}}"
            for p in self.pointers
            for first, end in [p.extent or (0, 0)]
        )
        return f"are_disjoint({' && '.join(premises)}, {', '.join(rows)})"

    def words(self) -> str:
        written = [pointer for pointer in self.pointers if pointer.written]
        if not written or len(self.pointers) < 2:
            return ""
        measure = "memory" if all(pointer.extent for pointer in self.pointers) else "an allocation"
        return f"no other pointer shares {measure} with {argument_words(written, 'or')}, which it writes to"

    def implies(self, other: Condition) -> bool:
        """The proofs only say how the fact is checked, and a release build uses its own."""
        written = {pointer.slot: pointer.written for pointer in self.pointers}
        return isinstance(other, AreDisjoint) and all(written.get(p.slot, -1) >= p.written for p in other.pointers)

    def _premises_hold(self, launch: Launch) -> bool:
        if not self.premises or launch.grid[0] > self.premises.max_grid_x:
            return False
        return all(0 <= launch.integer(a.slot, a.size, signed=True) <= SMALL_LIMIT for a in self.premises.small)


def _reach(pointer: DisjointPointer, address: int, is_forward: bool, recording: Recording) -> _Reach | None:
    first, end = pointer.extent or (0, 0)
    buffer = recording.buffer_at(address + max(first, 0))
    if buffer is None or buffer.kind not in _SINGLY_MAPPED:
        return None
    extent = (address + first, address + end) if pointer.extent else None
    is_inside = extent and buffer.address <= extent[0] and extent[1] <= buffer.end
    is_start = address == buffer.address and pointer.far < buffer.size
    low = min(address, buffer.address) if is_inside or is_forward else address - 1 if is_start else 0
    return _Reach(pointer.written, extent, (low, buffer.end if is_inside or is_start else 1 << 64))


def _meet(one: _Span, other: _Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
