"""Cuts a kernel out of its recompiled unit, so that it can stand in the original unit."""

import re
from dataclasses import replace

from passsearch.compile.splice import Fragment
from passsearch.errors import DeclinedError
from passsearch.nvidia.names import VARIANT_MARK, stable_name, variant_symbol
from passsearch.nvidia.ptx import RUNTIME_FUNCTIONS, PtxModule, Symbol, rename

_EXPORT = re.compile(r"^\.(?:visible|weak|common)\s+")
_CLUSTER = re.compile(r"\.(?:reqnctapercluster|explicitcluster)\b")
_SHARED_ARRAY = re.compile(r"(?<![\w.])\.shared\s[^;]*;")


def source_fragment(unit: PtxModule, compiled: PtxModule, mangled: str, tag: str) -> Fragment:
    """Helpers, literals and shared arrays may all depend on the parameters, so each is cloned. State is the unit's."""
    original, entry = unit.symbols[mangled], compiled.symbols.get(mangled)
    if entry is None:
        raise DeclinedError("the parameters change the kernel's name: its template arguments or its arguments' types")
    if entry.parameters != original.parameters:
        raise DeclinedError("the parameters change the size of the kernel's arguments")
    if _CLUSTER.search(entry.split_entry()[1]):
        raise DeclinedError("the kernel fixes its own cluster shape")
    reached = {symbol.name: symbol for symbol in compiled.reached([mangled], exactly=True)}
    for symbol in reached.values():
        _check_binding(symbol, unit, is_kernel=symbol is entry)
    private = (s for s in reached.values() if not s.is_state and (s.is_definition or s.kind == "shared"))
    names = {s.name: f"{s.name}{VARIANT_MARK}{unit.entries.index(original)}_{tag}" for s in private}
    names[mangled] = variant_symbol(mangled, tag)
    items = []
    for item in compiled.items:
        if item.name in names:
            # Under separate compilation, two units' copies of a template would export the same clones.
            text = item.text if item.name == mangled else _EXPORT.sub("", item.text)
            items.append(replace(item, name=names[item.name], text=rename(text, names)))
        elif item.name in reached and item.name not in unit.symbols:
            items.append(item)
    return Fragment(names[mangled], tuple(items))


def _check_binding(symbol: Symbol, unit: PtxModule, is_kernel: bool) -> None:
    name = stable_name(symbol.name)
    if symbol.is_state:
        existing = unit.symbols.get(symbol.name)
        if existing is None or existing.text.split() != symbol.text.split():
            raise DeclinedError(f"the parameters change the variable {name}, which the variant must share")
    elif symbol.kind == "entry" and not is_kernel:
        raise DeclinedError("the kernel launches kernels itself")
    elif symbol.kind == "func" and not symbol.is_definition and symbol.name not in RUNTIME_FUNCTIONS:
        raise DeclinedError(f"the kernel calls {name} in another unit, which keeps the default parameters")
    elif ".callprototype" in symbol.text or ".calltargets" in symbol.text:
        raise DeclinedError("the kernel calls through a pointer, to code that keeps the default parameters")


def static_shared_bytes(fragment: Fragment) -> int:
    """Without padding. nvcc declares an array that one function uses inside that function."""
    arrays = (array for item in fragment.items if item.is_definition for array in _SHARED_ARRAY.findall(item.text))
    return sum(Symbol("", "shared", array, True).size for array in arrays)
