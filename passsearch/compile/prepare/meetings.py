"""Barriers and warp operations must stay where the source has them, since threads meet only at the same one."""

import re

from passsearch.analysis.control.graph import Graph
from passsearch.analysis.control.loops import find_loops
from passsearch.analysis.uniformity import THREADS, Uniformity
from passsearch.llvm.c_api import llvm
from passsearch.llvm.module import KernelIr, Module

_MEETING = re.compile(r"\b(?:bar|barrier|activemask|sync|aligned|w?mma)\b")


def keep_in_place(module: Module) -> None:
    """nvcc marks neither helpers nor assembly as convergent, so LLVM would copy them into both sides of a branch."""
    for function in module.functions:
        if not llvm().GetIntrinsicID(function.ref):
            function.add_attribute("convergent")
    keep_assembly_in_place(module)


def keep_assembly_in_place(module: Module) -> None:
    for instruction in module.instructions:
        if instruction.assembly is not None:
            instruction.add_attribute("convergent")


def parted_meetings(ir: KernelIr) -> int:
    """How many lie where only some of a block's threads may come."""
    module, kernel = ir.open()
    graph = Graph(kernel)
    uniformity = Uniformity(module, kernel, graph, find_loops(graph))
    calls = ((call, call.assembly or call.called_name) for call in module.instructions)
    blocks = (call.block for call, text in calls if _MEETING.search(text))
    return sum(block not in graph.successors or bool(uniformity.parted(block) & THREADS) for block in blocks)
