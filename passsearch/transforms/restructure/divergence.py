"""Where the threads that run as one can differ, and whether they may then still run as one."""

from collections.abc import Callable

from passsearch.analysis.control.flow import postorder
from passsearch.analysis.control.graph import EXIT, Graph
from passsearch.analysis.effects import STAND_IN, Effect, all_effects, effects_of
from passsearch.analysis.ranges import REGISTER
from passsearch.analysis.uniformity import Indices, Uniformity
from passsearch.errors import DeclinedError
from passsearch.llvm.module import Module
from passsearch.llvm.values import Kind, Op, Predicate, Value, instructions_of, terminator
from passsearch.nvidia.limits import WARP_SIZE
from passsearch.transforms.restructure.covering import PLACE
from passsearch.transforms.restructure.restructuring import is_barrier, is_warp_operation

_DIVISIONS = (Op.UDIV, Op.SDIV, Op.UREM, Op.SREM)


def is_harmless(instruction: Value) -> bool:
    """Whether a thread may run it that would not have, whatever its operands are."""
    if instruction.op == Op.CALL:
        if instruction.assembly is not None or instruction.called_name.startswith(STAND_IN):
            return effects_of(instruction) == Effect.NONE
        return instruction.called_name.startswith("llvm.") and instruction.callee.has_attribute("speculatable")
    if instruction.op in _DIVISIONS:
        return (instruction.operand(1).integer or 0) > 0
    return effects_of(instruction) == Effect.NONE


class Divergence(Uniformity):
    """Its indices are the axes of a tile. Threads run each statement together, and after a branch wait at its meeting.

    So they read equal values from equal addresses, whatever other threads do.
    """

    def __init__(self, module: Module, kernel: Value, axes: str) -> None:
        self.graph, self._axes = Graph(kernel), frozenset(axes)
        super().__init__(module, kernel, self.graph, ())

    def branches(self) -> list[int]:
        """The blocks at whose ends threads can part."""
        ends = ((block, terminator(block)) for block in self.graph.blocks)
        return [block for block, end in ends if len(set(end.successors)) > 1 and self.varies(end)]

    def reaches(self, start: int, is_wanted: Callable[[Value], bool]) -> bool:
        blocks = postorder(start, self.graph.successors, set())
        return any(is_wanted(value) for block in blocks for value in instructions_of(block))

    def controls(self, block: int, is_wanted: Callable[[Value], bool]) -> bool:
        return any(is_wanted(value) for member in self.graph.controlled(block) for value in instructions_of(member))

    def follows_data(self, value: Value) -> bool:
        """If not, it follows from the threads' indices, and neighbours mostly agree on it."""
        return any(source.op == Op.LOAD for source in _sources(value, lambda source: not self.varies(source)))

    def check(self, has_whole_rows: bool) -> None:
        """`has_whole_rows`: the lanes of a warp differ only along x."""
        graph = self.graph
        for block in self.branches():
            if self.controls(block, is_barrier):
                meeting, sides = graph.meeting(block), graph.successors[block]
                is_last = meeting == EXIT or not self.reaches(meeting, lambda value: bool(effects_of(value)))
                if block in graph.controlled(block) or not is_last or all(self.reaches(s, is_barrier) for s in sides):
                    raise DeclinedError("threads that would run as one may take different ways to a barrier")
            if self.controls(block, is_warp_operation) and not (has_whole_rows and _is_warps(terminator(block))):
                raise DeclinedError("a warp's lanes may take different ways to a warp operation")

    def _own(self, value: Value) -> Indices:
        if (name := value.called_name).startswith(PLACE):
            return frozenset(name[-1])
        is_call = value.op == Op.CALL and not (is_harmless(value) or _serves_all_copies(value))
        return self._axes if is_call or value.op in (Op.ALLOCA, Op.ATOMICRMW) else frozenset()

    def _parted_by(self, branch: Value, indices: Indices) -> list[Value]:
        if branch.block not in self.graph.successors or len(set(branch.successors)) < 2:
            return []
        return self.results(branch.block)

    def results(self, block: int) -> list[Value]:
        """What threads bring with them from a branch to its meeting."""
        region, meeting = self.graph.controlled(block), self.graph.meeting(block)
        phis = [value for value in instructions_of(meeting) if value.op == Op.PHI] if meeting != EXIT else []
        if block not in region:
            return phis
        values = (value for member in self.graph.blocks if member in region for value in instructions_of(member))
        return [*phis, *(value for value in values if not region.issuperset(_using_blocks(value)))]


def _serves_all_copies(call: Value) -> bool:
    return is_barrier(call) or call.called_name == "llvm.assume" or effects_of(call) == Effect.SEQUENCING


def _using_blocks(value: Value) -> list[int]:
    """A phi uses a value at the end of the block that it comes from."""
    places = (user.incoming if user.op == Op.PHI else [(value, user.block)] for user in value.users)
    return [block for found in places for used, block in found if used == value]


def _sources(value: Value, is_end: Callable[[Value], bool]) -> list[Value]:
    found, seen = [value], {value}
    for current in found:
        fresh = (v for v in current.operands if v.kind == Kind.INSTRUCTION and v not in seen and not is_end(v))
        found += (new := list(dict.fromkeys(fresh)))
        seen.update(new)
    return found


def _is_warps(branch: Value) -> bool:
    """Whether all lanes of a warp take it alike."""

    def is_lane(value: Value) -> bool:
        return value.called_name in (f"{PLACE}x", f"{REGISTER}tid.x")

    def drops_the_lane(value: Value) -> bool:
        if value.op not in (Op.ICMP, Op.LSHR, Op.AND) or not is_lane(value.operand(0)):
            return False
        if (constant := value.operand(1).integer) is None or value.op == Op.LSHR:
            return constant is not None and 1 << constant >= WARP_SIZE
        if value.op == Op.ICMP and value.predicate in (Predicate.EQ, Predicate.NE):
            return False
        return (constant + (value.op == Op.ICMP and value.predicate.name[1:] in ("GT", "LE"))) % WARP_SIZE == 0

    sources = _sources(branch, drops_the_lane)
    is_known = not any(is_lane(value) or value.op in (Op.PHI, Op.ALLOCA) for value in sources)
    calls = [value for value in sources if value.op == Op.CALL]
    return is_known and all(map(is_harmless, calls)) and not all_effects(calls)
