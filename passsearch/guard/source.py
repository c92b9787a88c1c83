"""Generates the host code that registers a unit's variants and chooses among them at each launch."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import DeclinedError
from passsearch.formats.capture import capability
from passsearch.formats.guard import Guard
from passsearch.guard.admission import conditions_of, maps_of
from passsearch.guard.functor import functor_of
from passsearch.guard.reasons import Reason
from passsearch.guard.rule import Rule
from passsearch.nvidia.names import stable_name

_PLAIN = re.compile(r"[\w ,.:-]", re.ASCII)
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)

# The runtime's functions, and those of entries.hpp that take their place.
_REDIRECTS = {
    "__cudaRegisterFunction": "passsearch_guard_register",
    "__cudaGetKernel": "passsearch_guard_get_handle",
    "__cudaLaunchKernel": "passsearch_guard_launch_handle",
    "__cudaLaunchKernel_ptsz": "passsearch_guard_launch_handle_per_thread",
    "cudaLaunchKernel": "passsearch_guard_launch_function",
    "cudaLaunchKernel_ptsz": "passsearch_guard_launch_function_per_thread",
    "cudaLaunchKernelExC": "passsearch_guard_launch_extended",
    "cudaLaunchKernelExC_ptsz": "passsearch_guard_launch_extended_per_thread",
    "cudaLaunchCooperativeKernel": "passsearch_guard_launch_cooperative",
    "cudaLaunchCooperativeKernel_ptsz": "passsearch_guard_launch_cooperative_per_thread",
    "cudaFuncSetCacheConfig": "passsearch_guard_set_cache_config",
    "cudaFuncSetSharedMemConfig": "passsearch_guard_set_bank_config",
}
# Likewise of functor.hpp.
_FUNCTOR_REDIRECTS = {
    "__cudaRegisterVar": "passsearch_guard_register_variable",
    "cudaMemcpyToSymbol": "passsearch_guard_copy",
    "cudaMemcpyToSymbol_ptds": "passsearch_guard_copy_per_thread",
    "cudaMemcpyToSymbolAsync": "passsearch_guard_copy_later",
    "cudaMemcpyToSymbolAsync_ptsz": "passsearch_guard_copy_later_per_thread",
}


@dataclass(frozen=True)
class GuardedVariant:
    original: str
    symbol: str
    arch: str
    guard: Guard
    # The variable's name in this build, if the guard needs a functor.
    functor: str = ""


def redirects_for(variants: Sequence[GuardedVariant]) -> dict[str, str]:
    return _REDIRECTS | (_FUNCTOR_REDIRECTS if any(variant.functor for variant in variants) else {})


def guard_source(variants: Sequence[GuardedVariant]) -> str:
    """Only validated numbers, PTX identifiers and escaped strings enter the text."""
    if not all(_SYMBOL.fullmatch(name) for variant in variants for name in (variant.original, variant.symbol)):
        raise DeclinedError("a kernel's symbol is not an identifier")
    originals = list(dict.fromkeys(variant.original for variant in variants))
    ordered = [variant for original in originals for variant in variants if variant.original == original]
    functors = list(dict.fromkeys(variant.functor for variant in ordered if variant.functor))
    rows = [_variant_row(index, variant, functors) for index, variant in enumerate(ordered)]
    owners = [variant.original for variant in ordered]
    kernels = [
        f'{{"{name}", {_literal(stable_name(name))}, variants + {owners.index(name)}, {owners.count(name)}}}'
        for name in originals
    ]
    # C++ has no empty arrays.
    return "\n".join([
        _text("prelude"),
        "namespace {",
        *(f"const char k{reason.name.title()}[] = {_literal(reason)};" for reason in Reason),
        *map(_text, ("attributes", "runtime", "log", "choice")),
        *dict.fromkeys(rule.SUPPORT for v in ordered for rule in (*conditions_of(v.guard), *maps_of(v.guard))),
        *(_predicates(index, variant.guard) for index, variant in enumerate(ordered)),
        *(f"char functor_{index}[kMaxFunctor];" for index in range(len(functors))),
        "Functor functors[] = {",
        *(f"{{{_literal(name)}, nullptr, 0, functor_{index}}}," for index, name in enumerate(functors)),
        "{}};",
        "Variant variants[] = {" + ",\n".join(rows or ["{}"]) + "};",
        "Kernel kernels[] = {" + ",\n".join(kernels or ["{}"]) + "};",
        f"Unit unit = {{kernels, kernels + {len(kernels)}, functors}};",
        "Unit& own_unit() { return unit; }",
        "}",
        _text("entries"),
        _text("functor") if functors else "",
    ])  # fmt: skip


def _text(name: str) -> str:
    return Path(__file__).with_name(f"{name}.hpp").read_text()


def _literal(text: str) -> str:
    escaped = (chr(byte) if _PLAIN.fullmatch(chr(byte)) else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(escaped)}"'


def _variant_row(index: int, variant: GuardedVariant, functors: list[str]) -> str:
    guard = variant.guard
    flags = ", ".join(str(flag).lower() for flag in (guard.keeps_occupancy, guard.in_graphs, guard.needs_order))
    fields = f'"{variant.symbol}", {capability(variant.arch)}, {flags}, fits_{index}, admits_{index}'
    if functor := functor_of(conditions_of(guard)):
        fields += f", functors + {functors.index(variant.functor)}, {functor.parameter}, {functor.size}"
    return f"{{{fields}}}"


def _predicates(index: int, guard: Guard) -> str:
    def function(name: str, launch: str, checks: Iterable[Rule]) -> str:
        head = f"bool {name}_{index}(void** arguments, {launch} launch, const char*& why) {{"
        lines = (f"why = {_literal(check.reason())};\n  if (!({check.cpp()})) return false;" for check in checks)
        return "\n  ".join([head, *lines, "return true;\n}"])

    cheap, costly = ([c for c in conditions_of(guard) if asks == c.ASKS_THE_DRIVER] for asks in (False, True))
    return function("fits", "Launch&", (*cheap, *maps_of(guard))) + "\n" + function("admits", "const Launch&", costly)
