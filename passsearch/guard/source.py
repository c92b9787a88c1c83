"""Generates the host code that registers a unit's variants and chooses among them at each launch."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import DeclinedError
from passsearch.formats.capture import capability
from passsearch.formats.guard import Guard
from passsearch.guard.admission import conditions_of, maps_of
from passsearch.guard.rule import Rule

_RUNTIME = Path(__file__).with_name("runtime.hpp")
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)

# The runtime's functions, and those of runtime.hpp that take their place.
REDIRECTS = {
    "__cudaRegisterFunction": "passsearch_guard_register",
    "__cudaGetKernel": "passsearch_guard_get_handle",
    "__cudaLaunchKernel": "passsearch_guard_launch_handle",
    "__cudaLaunchKernel_ptsz": "passsearch_guard_launch_handle_per_thread",
    "cudaLaunchKernel": "passsearch_guard_launch_function",
    "cudaLaunchKernel_ptsz": "passsearch_guard_launch_function_per_thread",
    "cudaFuncSetCacheConfig": "passsearch_guard_set_cache_config",
    "cudaFuncSetSharedMemConfig": "passsearch_guard_set_bank_config",
}


@dataclass(frozen=True)
class GuardedVariant:
    original: str
    symbol: str
    arch: str
    guard: Guard


def guard_source(variants: Sequence[GuardedVariant]) -> str:
    """Only validated numbers and PTX identifiers enter the text."""
    if not all(_SYMBOL.fullmatch(name) for variant in variants for name in (variant.original, variant.symbol)):
        raise DeclinedError("a kernel's symbol is not an identifier")
    originals = list(dict.fromkeys(variant.original for variant in variants))
    ordered = [variant for original in originals for variant in variants if variant.original == original]
    rows = [_variant_row(index, variant) for index, variant in enumerate(ordered)]
    owners = [variant.original for variant in ordered]
    kernels = [f'{{"{name}", variants + {owners.index(name)}, {owners.count(name)}}}' for name in originals]
    return "\n".join([
        _RUNTIME.read_text(),
        "namespace {",
        *dict.fromkeys(rule.SUPPORT for v in ordered for rule in (*conditions_of(v.guard), *maps_of(v.guard))),
        *(_predicates(index, variant.guard) for index, variant in enumerate(ordered)),
        "Variant variants[] = {" + ",\n".join(rows) + "};",
        "Kernel kernels[] = {" + ",\n".join(kernels) + "};",
        "Kernel* kernels_begin() { return kernels; }",
        f"Kernel* kernels_end() {{ return kernels + {len(kernels)}; }}",
        "}\n",
    ])  # fmt: skip


def _variant_row(index: int, variant: GuardedVariant) -> str:
    keeps_occupancy = str(variant.guard.keeps_occupancy).lower()
    return f'{{"{variant.symbol}", {capability(variant.arch)}, {keeps_occupancy}, fits_{index}, admits_{index}}}'


def _predicates(index: int, guard: Guard) -> str:
    def function(head: str, checks: Iterable[Rule]) -> str:
        lines = (f"if (!({check.cpp()})) return false;" for check in checks)
        return "\n  ".join([f"bool {head} {{", *lines, "return true;\n}"])

    cheap, costly = ([c for c in conditions_of(guard) if asks == c.ASKS_THE_DRIVER] for asks in (False, True))
    fits = function(f"fits_{index}(void** arguments, Launch& launch)", (*cheap, *maps_of(guard)))
    return fits + "\n" + function(f"admits_{index}(void** arguments, const Launch& launch)", costly)
