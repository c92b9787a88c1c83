"""What one of a kernel's threads does, in the terms that tell how it would fare in another structure."""

import contextlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from passsearch.analysis.addresses import Addresses
from passsearch.analysis.affine import Symbol
from passsearch.analysis.arguments import argument_values
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.liveness import live_sets
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.ranges import REGISTER
from passsearch.analysis.uniformity import THREADS, Uniformity
from passsearch.errors import DeclinedError
from passsearch.formats.document import Dim3
from passsearch.formats.named import AXES
from passsearch.llvm.module import Module
from passsearch.llvm.types import SHARED_SPACE, Type, TypeKind
from passsearch.llvm.values import Op, Value
from passsearch.transforms.restructure.tiles import find_tiles

# For a loop whose count follows from data or from a thread's index.
_USUAL_TURNS = 32
_FREE = (Op.PHI, Op.GEP, Op.BITCAST, Op.ADDRSPACECAST, Op.SEXT, Op.ZEXT, Op.BRANCH, Op.RETURN)


class Visit(NamedTuple):
    """A load, a store or an atomic."""

    # Along which threads differ in its address.
    axes: str
    size: int
    # The bytes from one thread to the next along each axis. None where that is not known.
    strides: tuple[int | None, ...]
    # Whether successive turns of its loop read neighbours.
    is_along: bool
    is_load: bool
    is_shared: bool
    can_be_staged: bool


@dataclass(frozen=True)
class Profile:
    """Counts are for one thread's whole run, and by the axes along which threads differ."""

    # Those whose index the kernel reads.
    axes: str
    operations: Counter[str]
    visits: Counter[Visit]
    # The registers that hold values, where there are most.
    held: Counter[str]
    has_loops: bool
    # How often it waits for global memory, if all of a basic block's loads are under way together.
    waits: float
    length: int
    shared_bytes: int
    has_dynamic_shared_memory: bool


def profile_of(module: Module, kernel: Value, block: Dim3) -> Profile:
    graph = Graph(kernel)
    loops, arguments = find_loops(graph), argument_values(module, kernel)
    uniformity, addresses = Uniformity(module, kernel, graph, loops), Addresses(module, kernel, loops)
    inside = (axis for axis, extent in zip(AXES, block, strict=True) if extent > 1 and module.shared_variables)
    axes_of = partial(_axes, uniformity, "".join(inside))
    turns = {loop.header: loop.trip_count() or _USUAL_TURNS for loop in loops}
    staged = set()
    with contextlib.suppress(DeclinedError):
        staged = {stream.load for tile in find_tiles(module, kernel, block, True)[1] for stream in tile.streams}
    operations, visits, waits = Counter[str](), Counter[Visit](), dict[int, int]()
    values = [value for value in kernel.instructions if value not in arguments]
    for value in values:
        around = [loop.header for loop in loops if value.block in loop.blocks]
        runs = math.prod(turns[header] for header in around)
        if value.op in (Op.LOAD, Op.STORE, Op.ATOMICRMW):
            pointer = value.operand(value.op == Op.STORE)
            form, _, base = addresses.pointer(pointer)
            size = module.stored_size((value.operand(0) if value.op == Op.STORE else value).type)
            is_shared = bool(base and base.type.address_space == SHARED_SPACE)
            axes = axes_of(pointer)
            steps = (form.stride(Symbol("register", f"tid.{axis}")) for axis in AXES)
            strides = tuple((s and s.constant) or (None if a in axes else 0) for a, s in zip(AXES, steps, strict=True))
            along = form.stride(Symbol("turn", around[-1])) if around else None
            # A loop over shared memory has mostly been unrolled already.
            is_along = bool(along and along.constant == size) or (is_shared and not strides[0])
            is_load = value.op == Op.LOAD
            visits[Visit(axes, size, strides, is_along, is_load, is_shared, value in staged)] += runs
            if is_load and not is_shared:
                waits[value.block] = runs
        elif value.op not in _FREE and not _is_folded(value):
            operations[axes_of(value)] += runs
    read = (axis for axis in AXES if any(module.calls_to(f"{REGISTER}{name}.{axis}") for name in ("tid", "ctaid")))
    return Profile(
        axes="".join(read),
        operations=operations,
        visits=visits,
        held=_held(module, graph, axes_of, set(values)),
        has_loops=bool(loops),
        waits=sum(waits.values()),
        length=len(kernel.instructions),
        shared_bytes=module.shared_bytes,
        has_dynamic_shared_memory=bool(module.dynamic_shared_variables),
    )


def _held(module: Module, graph: Graph, axes_of: Callable[[Value], str], values: set[Value]) -> Counter[str]:
    """Threads that run as one reach their addresses by constant offsets, and keep conditions in predicates."""
    computed = (value for value in values if value.op == Op.PHI or not (value.op in _FREE or _is_folded(value)))
    kept = (value for value in computed if value.users and value.type != Type.integer(1))
    axes = {value: found for value in kept if (found := axes_of(value))}
    registers = {value: -(-module.size_of(value.type) // 4) for value in axes}
    most = max(live_sets(graph, set(axes)), key=lambda live: sum(registers[v] * len(axes[v]) for v in live))
    return Counter(axes[value] for value in most for _ in range(registers[value]))


def _axes(uniformity: Uniformity, inside: str, value: Value) -> str:
    """Whatever is read from shared memory differs from block to block along every axis.

    So where threads differ, blocks do not count along the axes `inside`, on which a jam stays in its block.
    """
    indices = uniformity.varies(value)
    left_out = {f"ctaid.{axis}" for axis in inside} if indices & THREADS else set()
    return "".join(axis for axis in AXES if any(index[-1] == axis for index in indices - left_out))


def _is_folded(value: Value) -> bool:
    """Into a multiply-add, or into the constant offsets of unrolled accesses."""
    if value.op == Op.FMUL:
        return [user.op for user in value.users] in ([Op.FADD], [Op.FSUB])
    is_index = value.type.kind == TypeKind.INTEGER and value.op in (Op.ADD, Op.MUL, Op.SHL, Op.OR)
    return is_index and all(user.op in (Op.GEP, Op.SEXT, Op.ZEXT) or _is_folded(user) for user in value.users)
