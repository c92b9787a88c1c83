"""Finds the best few layouts for a kernel's shared arrays, from its IR and its block."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from passsearch.analysis.banks import Requests
from passsearch.analysis.shared_arrays import shared_arrays
from passsearch.analysis.summary import KernelSummary
from passsearch.formats.document import Dim3
from passsearch.formats.guard import MAX_SHARED_BYTES, FixedInteger
from passsearch.formats.options.shared_layout import WIDEST_ACCESS, SharedLayout
from passsearch.formats.recipe import DEFAULT_PASSES
from passsearch.formats.recording import Launch
from passsearch.llvm.module import KernelIr
from passsearch.nvidia.limits import occupancy
from passsearch.transforms.facts.sizes import apply_extents, apply_scalars
from passsearch.transforms.layout.block_trace import TURNS, TracedAccess, trace_block
from passsearch.transforms.layout.candidates import candidates, index_operations
from passsearch.transforms.layout.rewrite import unroll_short_loops
from passsearch.transforms.layout.sampling import requests_of

_OFFERS = 4
# A multiprocessor serves one wavefront a cycle, and issues four instructions.
_INSTRUCTION_CYCLES = 0.25
_WORTHWHILE = 0.9
# The real count is ptxas's to choose. Few registers make shared memory the limit soonest.
_ASSUMED_REGISTERS = 32


class LayoutOffers(NamedTuple):
    # The best first. Each has a layout for every array that gains from one.
    choices: tuple[tuple[SharedLayout, ...], ...]
    # Why some arrays must stay as they are.
    declined: tuple[str, ...]


@dataclass(frozen=True)
class ArrayTrace:
    plain: SharedLayout
    # The bytes of the widest access that cannot be cut.
    scalar: int
    accesses: list[TracedAccess]


class KernelTrace(NamedTuple):
    arrays: list[ArrayTrace]
    declined: list[str]
    shared_bytes: int


class _Scored(NamedTuple):
    cycles: float
    growth: int
    layout: SharedLayout


def launch_scalars(summary: KernelSummary, launch: Launch) -> list[FixedInteger]:
    return [FixedInteger(**dict(a), value=launch.integer(a.slot, a.size, signed=True)) for a in summary.integers]


def trace_kernel(ir: KernelIr, block: Dim3, scalars: Sequence[FixedInteger] = (), turns: int = TURNS) -> KernelTrace:
    """Runs in the sandbox. The code is optimised first, since only unrolled accesses can become vectors."""
    module, kernel = ir.open()
    arrays = [(array.variable.name, array) for array in shared_arrays(module)]
    shared_bytes = sum(module.size_of(array.variable.value_type) for _, array in arrays)
    declined = [f"{array.name} keeps its layout: {array.obstacle}" for _, array in arrays if array.obstacle]
    apply_scalars(module, kernel, scalars)
    apply_extents(module, "tid", block)
    unroll_short_loops(module)
    module.run(DEFAULT_PASSES)
    log, traces = trace_block(module, kernel, block, turns), []
    for index, (symbol, array) in enumerate(arrays):
        size = math.prod(array.shape) * array.element
        if symbol in log and not array.obstacle and size <= MAX_SHARED_BYTES:
            scalar = math.gcd(WIDEST_ACCESS, max(access.scalar for access in array.accesses))
            unit = math.gcd(scalar, array.element)
            plain = SharedLayout(array=index, name=array.name, shape=array.shape, element=array.element, unit=unit)
            traces.append(ArrayTrace(plain, scalar, log[symbol]))
    return KernelTrace(traces, declined, shared_bytes)


def solve_layouts(ir: KernelIr, block: Dim3, scalars: Sequence[FixedInteger] = (), turns: int = TURNS) -> LayoutOffers:
    """Runs in the sandbox. Arrays do not conflict with one another, so each is solved alone.

    `scalars` only sharpen the scores: a layout is right for any arguments and any block.
    """
    arrays, declined, shared_bytes = trace_kernel(ir, block, scalars, turns)

    def slowdown(growth: int) -> float:
        before, after = (
            occupancy(ir.target.arch, math.prod(block), _ASSUMED_REGISTERS, shared_bytes + extra)
            for extra in (0, growth)
        )
        if shared_bytes + growth > MAX_SHARED_BYTES:
            return math.inf
        return before / after if before and after else 1.0

    rankings = []
    for array in arrays:
        requests = requests_of(array.accesses, array.scalar, is_sampled=True)
        limit = _WORTHWHILE * _cycles(requests.joined(), 0)
        costed = (one._replace(cycles=one.cycles * slowdown(one.growth)) for one in _score(array, requests))
        ranked = sorted((one for one in costed if one.cycles < limit), key=lambda one: (one.cycles, one.growth))
        # The model ranks one kind of map well. Which kind is cheapest to compute, only a timing can tell.
        firsts = {(bool(s.layout.permutation), bool(s.layout.swizzle), s.layout.granule): s for s in ranked[::-1]}
        if varied := [one for one in ranked if one in firsts.values()][:_OFFERS]:
            rankings.append(varied)
    choices = []
    for rank in range(max(map(len, rankings), default=0)):
        chosen, growth = [], 0
        for ranking in rankings:
            fitting = (one for one in ranking[rank:] + ranking if math.isfinite(slowdown(growth + one.growth)))
            if one := next(fitting, None):
                chosen.append(one.layout)
                growth += one.growth
        choices.append(tuple(chosen))
    return LayoutOffers(tuple(dict.fromkeys(choices)), tuple(declined))


def _cycles(joined: Requests, operations: int) -> float:
    return joined.wavefronts() + _INSTRUCTION_CYCLES * (1 + operations) * joined.instructions


def _score(array: ArrayTrace, requests: Requests) -> Iterator[_Scored]:
    """Every vector asks that its elements stay adjacent, and the widest one's wish covers the others'.

    Where no layout that grants it is free of conflicts, the vectors are halved and the layouts enumerated again.
    """
    before = requests.joined()
    conflicted = before.wavefronts()
    if conflicted * _WORTHWHILE <= before.wavefronts(conflicts=False):
        return
    vector, seen, is_solved = max(int(before.widths.max()), array.scalar), set(), False
    while vector >= array.scalar and not is_solved:
        # In whole elements where that is possible, as the source would say it.
        element = array.plain.element
        plain = array.plain.replace(unit=element) if vector % element == 0 else array.plain
        for layout in candidates(plain, vector):
            if layout in seen:
                continue
            seen.add(layout)
            after = requests.moved(layout).joined()
            if (wavefronts := after.wavefronts()) < _WORTHWHILE * conflicted:
                is_solved = is_solved or wavefronts <= after.wavefronts(conflicts=False)
                figures = tuple(round(count / before.instructions, 2) for count in (conflicted, wavefronts))
                growth = (int(layout.place(np.arange(layout.count)).max()) + 1 - layout.count) * layout.unit
                yield _Scored(_cycles(after, index_operations(layout)), growth, layout.replace(wavefronts=figures))
        vector //= 2
