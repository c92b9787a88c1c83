"""Deals the turns of a thread's loop among several threads, along the grid's z axis.

Turns of different threads never met, or the kernel had a race. Whether one thread's turns meet is worked out when it
runs, from their addresses. If they may, the first of the threads takes them all, in order.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from passsearch.analysis.arguments import argument_values
from passsearch.analysis.control.flow import postorder
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.control.progressions import ADDRESS_BITS, CountedLoop, Progression
from passsearch.analysis.effects import effects_of
from passsearch.errors import DeclinedError
from passsearch.formats.guard import GRID_LIMITS
from passsearch.formats.recipe import Route
from passsearch.guard.launch_maps import LaunchMap, Widen
from passsearch.llvm.builder import Builder, new_block
from passsearch.llvm.cloning import prepend_block, split_before
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Op, Predicate, Value, instructions_of, terminator
from passsearch.transforms.facts.sizes import apply_extent
from passsearch.transforms.restructure.restructuring import Restructuring, integer, register, simplify
from passsearch.transforms.transform import Rewriting, Stage

# Each pair is checked.
_MOST_ADDRESSES = 8
# So that no product of the two overflows.
_MOST_TURNS, _LONGEST_STRIDE = 1 << 24, 1 << 36


class Touch(NamedTuple):
    """Accesses to memory that may be written during the launch."""

    address: Progression
    size: int
    writes: bool
    is_in_loop: bool


class Plan(NamedTuple):
    counted: CountedLoop
    touches: list[Touch]
    # Only the first of the threads makes these.
    other_stores: list[Value]


class Spread(Restructuring):
    NAME = "spread"
    SUMMARY = "Deals the independent turns of a thread's loop among so many threads."
    STAGE = Stage.SPREADING
    parts: Annotated[int, Field(ge=2, le=GRID_LIMITS[2])]

    def rewrite(self, work: Rewriting) -> None:
        if self.company(work):
            raise DeclinedError("it has shared memory, barriers or warp operations")
        apply_extent(work.module, "ctaid", "z", 1)
        simplify(work.module)
        _spread(work.module, work.kernel, find_plan(work.module, work.kernel), self.parts)

    def launch_maps(self) -> Sequence[LaunchMap]:
        return [Widen(part="grid", axis="z", extent=self.parts)]

    @classmethod
    def sentences(cls, steps: Sequence[Self], route: Route) -> Sequence[str]:
        return [f"Deals the turns of each thread's loop among {steps[0].parts} threads, where they are independent."]


def find_plan(module: Module, kernel: Value) -> Plan:
    graph, arguments = Graph(kernel), argument_values(module, kernel)
    acting = [value for value in module.instructions if effects_of(value) and value not in arguments]
    acting = [value for value in acting if not value.has_metadata("invariant.load")]
    if not all(value.is_plain_access and value.block in graph.successors for value in acting):
        raise DeclinedError("it does more than compute, load and store in its own body")
    if any(value.op == Op.ALLOCA for value in kernel.instructions):
        raise DeclinedError("it has local arrays, which may carry values from turn to turn")
    loops = find_loops(graph)
    loop = next((loop for loop in loops if any(loop.defines(v) and v.op == Op.STORE for v in acting)), None)
    if not (loop and (counted := CountedLoop.of(module, kernel, loop))):
        raise DeclinedError("it has no outermost loop that stores, and whose turns can be counted")
    phis = [value for value in instructions_of(loop.header) if value.op == Op.PHI]
    if len(phis) > len([counter for counter in loop.counters if counter.advanced.op == Op.ADD]):
        raise DeclinedError("its loop carries a value from turn to turn")
    later = set(postorder(counted.exit, graph.successors, set()))
    earlier = set(postorder(counted.preheader, graph.predecessors, set()))
    others = [value for value in acting if not loop.defines(value)]
    if counted.preheader in later or any(value.block in later or value.op == Op.LOAD for value in others):
        raise DeclinedError("outside its loop, it reads memory that may be written, or stores afterwards")
    touches = []
    for access in (value for value in acting if loop.defines(value) or value.block in earlier):
        writes = access.op == Op.STORE
        address = counted.progression(access.operand(int(writes)))
        # A store that may run several times, or not at all, has no one address.
        repeats = any(access.block in other.blocks for other in loops)
        if not address or not (loop.defines(access) or (graph.dominates(access.block, loop.header) and not repeats)):
            raise DeclinedError("an address in memory that may be written does not move evenly with its loop")
        size = module.stored_size((access.operand(0) if writes else access).type)
        touches.append(Touch(address, size, writes, loop.defines(access)))
    touches = [touch for touch in dict.fromkeys(touches) if touch.writes or touch._replace(writes=True) not in touches]
    if len(touches) > _MOST_ADDRESSES:
        raise DeclinedError("it has too many addresses in memory that may be written")
    if any(touch.writes and touch.is_in_loop and not touch.address.stride.terms for touch in touches):
        raise DeclinedError("every turn of its loop writes to one address")
    return Plan(counted, touches, others)


class _Sweep:
    """A touch's addresses, as integers that a thread computes."""

    def __init__(self, builder: Builder, counted: CountedLoop, touch: Touch, turns: Value) -> None:
        base, first, stride = touch.address
        self._builder, self.size = builder, touch.size
        start = builder.cast(Op.PTRTOINT, builder.offset(base, counted.computed(builder, first)), turns.type)
        # An access that never runs may have no valid address.
        self.start, self.stride = builder.freeze(start), builder.freeze(counted.computed(builder, stride))
        self.step = builder.call("llvm.abs.i64", turns.type, [self.stride, integer(0, 1)])
        length = builder.binary(Op.MUL, builder.binary(Op.SUB, turns, 1), self.stride)
        last = builder.binary(Op.ADD, self.start, length)
        self.first, self.all = self._span(self.start, self.start), self._span(self.start, last)
        self.later = self._span(builder.binary(Op.ADD, self.start, self.stride), last)

    def _span(self, *ends: Value) -> tuple[Value, Value]:
        low, high = (self._builder.call(f"llvm.{name}.i64", ends[0].type, ends) for name in ("smin", "smax"))
        return low, self._builder.binary(Op.ADD, high, self.size)


def _are_independent(builder: Builder, plan: Plan, turns: Value) -> Value:
    def are_apart(one: tuple[Value, Value], other: tuple[Value, Value]) -> Value:
        return builder.any_of(builder.compare(Predicate.SLE, a[1], b[0]) for a, b in ((one, other), (other, one)))

    def stay_in_step(one: _Sweep, other: _Sweep) -> Value:
        """As the members of one record do."""
        distance = builder.binary(Op.SUB, one.start, other.start)
        distance = builder.call("llvm.abs.i64", turns.type, [distance, integer(0, 1)])
        fit = builder.compare(Predicate.ULE, builder.binary(Op.ADD, distance, max(one.size, other.size)), one.step)
        return builder.all_of((builder.compare(Predicate.EQ, one.stride, other.stride), fit))

    def only_begin_together(one: _Sweep, other: _Sweep) -> Value:
        """As a row and a column from the diagonal do."""
        return builder.all_of((are_apart(one.later, other.all), are_apart(one.first, other.later)))

    sweeps = [(touch, _Sweep(builder, plan.counted, touch, turns)) for touch in plan.touches]
    checks = [builder.compare(Predicate.ULE, turns, _MOST_TURNS)]
    checks += [builder.compare(Predicate.ULE, sweep.step, _LONGEST_STRIDE) for _, sweep in sweeps]
    for (a, one), (b, other) in itertools.combinations_with_replacement(sweeps, 2):
        if a.is_in_loop and b.is_in_loop and (a.writes or b.writes):
            ways = [stay_in_step(one, other)]
            ways += [only_begin_together(one, other), only_begin_together(other, one)] if a != b else []
            checks.append(builder.any_of(ways))
        elif a.is_in_loop != b.is_in_loop:
            checks.append(are_apart(one.all, other.all))
    return builder.all_of(checks)


def _spread(module: Module, kernel: Value, plan: Plan, parts: int) -> None:
    counted, wide = plan.counted, Type.integer(ADDRESS_BITS)
    header, counters, done = counted.loop.header, counted.loop.counters, new_block(counted.latch)
    Builder.at_end(module, done).leave()
    builder, body = prepend_block(module, kernel)
    part = builder.resize(register(builder, "ctaid.z", parts), wide)
    is_first = builder.compare(Predicate.EQ, part, 0)
    builder.branch(body)

    builder = Builder(module, entering := terminator(counted.preheader))
    turns = counted.turns(builder)
    is_dealt = _are_independent(builder, plan, turns)
    step = builder.select(is_dealt, integer(parts, ADDRESS_BITS), integer(1, ADDRESS_BITS))
    has_turns = builder.all_of((builder.compare(Predicate.ULT, part, turns), builder.any_of((is_dealt, is_first))))
    builder.branch_if(has_turns, header, done)
    entering.erase()

    builder = Builder(module, instructions_of(header)[0])
    turn = builder.phi(wide, [(part, counted.preheader)])
    builder = Builder.after(module, turn)
    for phi, start, advanced in counters:
        amount = advanced.operand(advanced.operand(0) == phi)
        phi.erase(builder.binary(Op.ADD, start, builder.binary(Op.MUL, builder.resize(turn, phi.type), amount)))

    # Nothing after the loop has an effect.
    builder = Builder(module, leaving := terminator(counted.latch))
    turn.add_incoming(following := builder.index((turn, 1), (step, 1)), counted.latch)
    builder.branch_if(builder.compare(Predicate.ULT, following, turns), header, done)
    leaving.erase()

    for store in plan.other_stores:
        _only_if(module, is_first, store)
    module.run("function(unreachableblockelim,simplifycfg,early-cse)")


def _only_if(module: Module, condition: Value, instruction: Value) -> None:
    before = split_before(module, instruction)
    rest = instruction.block
    own = split_before(module, instructions_of(rest)[1])
    Builder(module, jump := terminator(before)).branch_if(condition, own, rest)
    jump.erase()
