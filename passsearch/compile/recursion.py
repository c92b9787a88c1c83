"""A thread's stack is sized for the original, so a variant may not recurse where it does not, nor take more a call."""

import re
import tempfile
from pathlib import Path

from passsearch.compile.splice import Fragment
from passsearch.compile.unit import UnitCode
from passsearch.errors import UnsafeError
from passsearch.nvidia.names import original_symbol, stable_name
from passsearch.nvidia.ptx import PtxModule
from passsearch.processes import run_tool
from passsearch.toolchain import find_ptxas

_CALL = re.compile(r"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$]+)")
_FRAME = re.compile(r"Function properties for (\S+)\s+(\d+) bytes stack frame")


def check_recursion(unit: UnitCode, mangled: str, fragment: Fragment, seconds: float) -> None:
    if not any(_CALL.search(item.text) for item in fragment.items):
        return
    variant = fragment.in_unit(unit.ptx)
    if not (ours := _recursive_calls(variant, fragment.symbol)):
        return
    theirs = _recursive_calls(unit.ptx, mangled)
    for name, count in ours.items():
        if count > theirs.get(name, 0):
            raise UnsafeError(f"{name} would recurse where the baseline does not, and could overflow the stack")
    before, after = (
        _frames(unit, text, seconds) for text in (unit.ptx.subset([mangled]), variant.subset([fragment.symbol]))
    )
    for name in ours:
        if after.get(name, 0) > before.get(name, 0):
            raise UnsafeError(f"{name} would take more stack a call than in the baseline, and could overflow it")


def _recursive_calls(module: PtxModule, entry: str) -> dict[str, int]:
    """By function: how many of its calls can lead back to it."""
    functions = (symbol for symbol in module.reached([entry], exactly=True) if symbol.kind == "func")
    counts = {}
    for function in functions:
        reached = (module.reached([callee], exactly=True) for callee in _CALL.findall(function.text))
        if count := sum(function in symbols for symbols in reached):
            counts[_source_name(function.name)] = count
    return counts


def _frames(unit: UnitCode, ptx: str, seconds: float) -> dict[str, int]:
    with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
        source = Path(scratch, "kernel.ptx")
        source.write_text(ptx, errors="surrogateescape")
        log = run_tool([find_ptxas(unit.ptxas), *unit.ptxas_flags, "-v", source, "-o", f"{source}.cubin"], seconds)
    return {_source_name(name): int(size) for name, size in _FRAME.findall(log)}


def _source_name(symbol: str) -> str:
    return stable_name(original_symbol(symbol))
