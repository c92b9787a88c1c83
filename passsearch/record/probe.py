"""A copy of a kernel that notes which bytes it would touch, and changes none. native/probe.cpp runs it.

It reads the application's memory as it is before the launch, and drops every store. So it misses an address that
depends on what the launch itself writes, and the baseline's replay then fails. It must not fault in the application:
a stray load gets zeros.
"""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from passsearch.analysis.accesses import Access, Trace
from passsearch.analysis.control.graph import Graph
from passsearch.analysis.reach.extents import assembly_width
from passsearch.errors import DeclinedError
from passsearch.formats.guard import Slot
from passsearch.llvm.builder import Builder, new_block, truth
from passsearch.llvm.c_api import llvm
from passsearch.llvm.cloning import split_before
from passsearch.llvm.module import KernelIr, Module
from passsearch.llvm.types import CONSTANT_SPACE, GLOBAL_SPACE, Type
from passsearch.llvm.values import Linkage, Op, Value, terminator

# As in native/probe.hpp.
KERNEL = "passsearch_probe"
MAX_RANGES = 1 << 16
SPARE_BYTES = 1024
# A few seconds of one thread.
MAX_TURNS = 1 << 22
_FATAL = ("llvm.trap", "llvm.debugtrap", "__assertfail")
_FATAL_PTX = r"\b(trap|brkpt)\b"


class Probe(NamedTuple):
    ir: KernelIr
    # For each span that it notes, the argument that all of it is reached through, if there is one.
    slots: list[Slot | None]


def probe_of(ir: KernelIr, max_turns: int = MAX_TURNS) -> Probe:
    """Raises DeclinedError for a kernel that could change memory all the same."""
    module, kernel = ir.open()
    module.force_inlining(kernel)
    module.run("always-inline,globaldce,function(sroa)")
    if module.definitions != [kernel] or any(i.called_name.startswith("llvm.nvvm.sust") for i in kernel.instructions):
        raise DeclinedError("it is recursive, or writes to a surface")
    rows: dict[Hashable, Slot | None] = {}
    for number, access in enumerate(Trace(module, kernel).accesses):
        # The probe has its own copies of variables.
        if not access.is_private and (access.writes or not all(isinstance(root, str) for root in access.roots)):
            slot = access.slots[0] if access.is_traced and len(access.slots) == 1 else None
            rows.setdefault(key := slot or number, slot)
            _divert(module, access, 1 + 2 * list(rows).index(key))
    _end_early(module, kernel, max_turns)
    kernel.rename(KERNEL)
    kernel.add_attribute("nvvm.maxntid", "1024")
    module.link(Module(_helpers(len(rows)).encode(), module.target))
    module.verify()
    return Probe(KernelIr(module.bitcode(), KERNEL, module.target), list(rows.values()))


def probe_ptx(ir: KernelIr) -> tuple[str, list[Slot | None]]:
    """A whole module, whose variables begin as zeros."""
    probe = probe_of(ir)
    module, _ = probe.ir.open()
    for variable in module.variables:
        if llvm().GetLinkage(variable.ref) == Linkage.AVAILABLE_EXTERNALLY:
            variable.set_linkage(Linkage.INTERNAL)
        elif variable.is_declaration and variable.type.address_space in (GLOBAL_SPACE, CONSTANT_SPACE):
            llvm().SetInitializer(variable.ref, Value.zero(variable.value_type).ref)
    module.run("default<O1>")
    return module.ptx(), probe.slots


def _helpers(spans: int) -> str:
    sizes = {"ranges": 8 + 16 * MAX_RANGES, "spans": 8 + 16 * spans, "zeros": SPARE_BYTES, "sink": SPARE_BYTES}
    declarations = (
        f"@{KERNEL}_{name} = external addrspace(1) global [{size} x i8], align {SPARE_BYTES}\n"
        for name, size in sizes.items()
    )
    return "".join(declarations) + Path(__file__).with_suffix(".ll").read_text()


def _divert(module: Module, access: Access, word: int) -> None:
    instruction, builder = access.instruction, Builder(module, access.instruction)
    size, alignment = _shape(module, access)
    if access.operand is None or not 0 < size <= SPARE_BYTES or alignment > SPARE_BYTES:
        raise DeclinedError("it reaches memory through a function, assembly or a long copy")
    pointer = instruction.operand(access.operand)
    numbers = (Value.constant(Type.integer(64), number) for number in (size, alignment, word))
    given = [builder.in_space(pointer, Type.pointer()), *numbers, Value.constant(Type.integer(32), access.writes)]
    diverted = builder.call("passsearch_touch", Type.pointer(), given)
    instruction.set_operand(access.operand, builder.in_space(diverted, pointer.type))


def _shape(module: Module, access: Access) -> tuple[int, int]:
    """Its size, which is zero if it is not known, and its alignment."""
    instruction = access.instruction
    if instruction.called_name.startswith("llvm.mem"):
        return instruction.operand(2).integer or 0, instruction.argument_alignment(access.operand or 0)
    if instruction.op == Op.CALL:
        return (width := assembly_width(instruction)), width
    value = instruction if instruction.op == Op.LOAD else instruction.operand(instruction.op != Op.STORE)
    return module.stored_size(value.type), instruction.alignment


def _end_early(module: Module, kernel: Value, max_turns: int) -> None:
    """A thread leaves where it would end the application's launch, or has gone round too often. It prints nothing."""
    graph, builder = Graph(kernel), Builder(module, kernel.instructions[0])
    counter, limit = builder.variable(Type.integer(32)), Value.constant(Type.integer(32), max_turns)
    builder.write(counter, Value.zero(limit.type))
    ranks = {block: rank for rank, block in enumerate(graph.blocks)}
    ways_back = [terminator(b) for b in graph.blocks if any(ranks[to] <= ranks[b] for to in graph.successors[b])]
    fatal = [i for i in kernel.instructions if i.called_name in _FATAL or re.search(_FATAL_PTX, i.assembly or "")]
    Builder.at_end(module, way_out := new_block(graph.blocks[0])).leave()
    for instruction in (*ways_back, *fatal):
        terminator(head := split_before(module, instruction)).erase()
        builder = Builder.at_end(module, head)
        is_fatal = instruction.op == Op.CALL
        leaves = truth(True) if is_fatal else builder.call("passsearch_gives_up", Type.integer(1), [counter, limit])
        builder.branch_if(leaves, way_out, instruction.block)
    for call in module.calls_to("vprintf"):
        call.erase(Value.zero(call.type))
    module.run("function(simplifycfg)")
