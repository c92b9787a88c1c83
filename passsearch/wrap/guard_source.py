"""Generates the host code that registers a unit's variants and chooses among them at each launch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import DeclinedError
from passsearch.formats.capture import capability
from passsearch.formats.document import Dim3
from passsearch.formats.guard import ALIGNMENT, SMALL_LIMIT, Argument, DisjointPointer, Guard, IntegerArgument

_RUNTIME = Path(__file__).with_name("guard_runtime.hpp")
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)

# The runtime's functions, and those of guard_runtime.hpp that take their place.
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
        *(_predicate(index, variant.guard) for index, variant in enumerate(ordered)),
        "Variant variants[] = {" + ",\n".join(rows) + "};",
        "Kernel kernels[] = {" + ",\n".join(kernels) + "};",
        "Kernel* kernels_begin() { return kernels; }",
        f"Kernel* kernels_end() {{ return kernels + {len(kernels)}; }}",
        "}\n",
    ])  # fmt: skip


def _variant_row(index: int, variant: GuardedVariant) -> str:
    guard, tuned_for = variant.guard, capability(variant.arch)
    fields = (_shape(guard.block), _shape(guard.reshape), _shape(guard.coarsen), str(guard.keeps_occupancy).lower())
    launch = guard.launch
    fixed = f", {{{_shape(launch.grid)}, {_shape(launch.block)}, {launch.shared_bytes}}}" if launch else ""
    return f'{{"{variant.symbol}", {tuned_for}, {", ".join(fields)}, admits_{index}{fixed}}}'


def _shape(block: Dim3 | None) -> str:
    return "{" + ", ".join(map(str, block or (0, 0, 0))) + "}"


def _integer(argument: IntegerArgument) -> str:
    return f"argument<int{8 * argument.size}_t>(arguments, {argument.parameter}, {argument.offset})"


def _address(argument: Argument) -> str:
    return f"argument<uint64_t>(arguments, {argument.parameter}, {argument.offset})"


def _pointer(pointer: DisjointPointer) -> str:
    first, end = pointer.extent or (0, 0)
    forward = "proved" if pointer.forward else "false"
    return f"{{{_address(pointer)}, {int(pointer.written)}, {forward}, {pointer.far}, {first}, {end}}}"


def _predicate(index: int, guard: Guard) -> str:
    checks = [f"uint64_t({_integer(scalar)}) == {scalar.value % (1 << 64)}ull" for scalar in guard.scalars]
    for known in guard.ranges:
        offset = f"uint64_t({_integer(known)}) - {known.least % (1 << 64)}ull"
        checks += [f"{offset} <= {known.greatest - known.least}ull", f"{_integer(known)} % {known.multiple} == 0"]
    checks += [f"grid.{axis} == {extent}u" for axis, extent in zip("xyz", guard.grid or (), strict=False)]
    checks += [f"{_address(pointer)} % {ALIGNMENT} == 0" for pointer in guard.aligned]
    lines = [f"if (!({check})) return false;" for check in checks]
    if guard.disjoint:
        premises = ["false"]
        if guard.premises:
            premises = [f"grid.x <= {guard.premises.max_grid_x}u"]
            premises += [f"uint64_t({_integer(small)}) <= {SMALL_LIMIT}u" for small in guard.premises.small]
        pointers = map(_pointer, guard.disjoint)
        lines.append(f"const bool proved = {' && '.join(premises)};")
        lines.append(f"Pointer pointers[] = {{{', '.join(pointers)}}};")
        lines.append(f"if (!are_disjoint(pointers, {len(guard.disjoint)})) return false;")
    return "\n  ".join([f"bool admits_{index}(void** arguments, dim3 grid) {{", *lines, "return true;\n}"])
