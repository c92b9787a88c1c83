"""Words that describe a kernel, read from its PTX, its resources and its launch."""

import math
import re
from collections.abc import Iterator

from passsearch.analysis.summary import KernelSummary
from passsearch.formats.recording import Launch
from passsearch.nvidia.limits import WARP_SIZE, occupancy
from passsearch.nvidia.resources import Resources

_MANY_REGISTERS = 64
_LOW_OCCUPANCY = 0.5
# About what it takes to fill a large GPU once, and many times.
_FEW_THREADS, _MANY_THREADS = 100_000, 2_000_000
_LONG_BODY = 1000

_SIGNS = {
    "fp64": r"\b(?:add|sub|mul|fma)\.[\w.]*f64",
    "fp32": r"\b(?:add|sub|mul|fma)\.[\w.]*f32",
    "division": r"\b(?:div|rem|rcp|sqrt)\.",
    "special-functions": r"\b(?:ex2|lg2|sin|cos|rsqrt|tanh)\.approx",
    "shared-memory": r"\b(?:ld|st)\.(?:volatile\.)?shared",
    "barrier": r"\b(?:bar|barrier)\.(?:sync|red)",
    "warp-operations": r"\b(?:shfl|vote|match|redux)\.",
    "atomics": r"\b(?:atom|red)\.",
    "restrict": r"\bld\.global\.nc",
    "vector-loads": r"\bld\.global[\w.]*\.v[24]",
}
_GLOBAL_STORE = re.compile(r"\bst\.global")
_GLOBAL_LOAD = re.compile(r"\bld\.global")
_INSTRUCTION = re.compile(r"^[ \t]*(?:@!?%\w+\s+)?([a-z][\w.:]*)\s+(\{[^}]*\}|%\w+),([^;]*);", re.MULTILINE)
_REGISTER = re.compile(r"%\w+")


def kernel_traits(
    ptx: str, arch: str, launch: Launch, summary: KernelSummary, resources: Resources | None
) -> tuple[str, ...]:
    """`ptx` is the kernel with the functions that it calls."""
    loops, threads = list(_loops(ptx)), math.prod(launch.block)
    total = threads * math.prod(launch.grid)
    found = {name: bool(re.search(sign, ptx)) for name, sign in _SIGNS.items()} | {
        "loop" if loops else "no-loop": True,
        "store-in-loop": any(_GLOBAL_STORE.search(ptx, *loop) for loop in loops),
        "load-in-loop": any(_GLOBAL_LOAD.search(ptx, *loop) for loop in loops),
        "nested-loops": any(outer[0] < inner[0] and inner[1] < outer[1] for outer in loops for inner in loops),
        "indirect-loads": _loads_through_loaded_values(ptx),
        "long-body": ptx.count(";") > _LONG_BODY,
        f"block-{max(1, sum(extent > 1 for extent in launch.block))}d": True,
        "narrow-rows": launch.block[0] < WARP_SIZE < threads,
        "few-threads": total < _FEW_THREADS,
        "many-threads": total > _MANY_THREADS,
        "free-shape" if summary.free_axes else "fixed-shape": True,
    }
    if resources:
        resident = occupancy(arch, threads, resources.registers, resources.shared + launch.shared_bytes)
        found |= {
            "spills": resources.spill_stores > 0,
            "local-memory": resources.stack > 0,
            "many-registers": resources.registers > _MANY_REGISTERS,
            "low-occupancy": resident is not None and resident < _LOW_OCCUPANCY,
        }
    return tuple(sorted(name for name, holds in found.items() if holds))


def _loops(ptx: str) -> Iterator[tuple[int, int]]:
    """The text between a label and each branch back to it."""
    labels = {label[1]: label.start() for label in re.finditer(r"^(\$?\w[\w$]*):", ptx, re.MULTILINE)}
    for branch in re.finditer(r"\bbra(?:\.uni)?\s+([\w$]+)", ptx):
        if labels.get(branch[1], len(ptx)) < branch.start():
            yield labels[branch[1]], branch.start()


def _loads_through_loaded_values(ptx: str) -> bool:
    loaded: set[str] = set()
    for operation, results, operands in _INSTRUCTION.findall(ptx):
        is_load, depends = operation.startswith("ld.global"), not loaded.isdisjoint(_REGISTER.findall(operands))
        if is_load and depends:
            return True
        if is_load or depends:
            loaded.update(_REGISTER.findall(results))
    return False
