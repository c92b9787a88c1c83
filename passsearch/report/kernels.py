"""The captured kernels, and whether each can be tuned."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.selection import matching
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.kernel_names import short_name


@dataclass(frozen=True)
class KernelRow:
    """A unit that went to the compiler untouched has one row, with no name."""

    name: str
    mangled: str
    source: str
    arch: str
    tunable: bool
    reason: str
    route: str | None = None
    label: str = ""
    share: float | None = None


def list_kernels(inventory: Inventory, pattern: str | None = None) -> list[KernelRow]:
    kernels = matching(inventory, pattern)
    workers = min(len(kernels), len(os.sched_getaffinity(0))) or 1
    with ThreadPoolExecutor(workers) as pool:
        size = -(-len(kernels) // workers) or 1
        parts = pool.map(lambda start: _rows(inventory, kernels[start : start + size]), range(0, len(kernels), size))
        rows = [row for part in parts for row in part]
    declined = {(c.unit, c.arch or "", c.declined) for c in inventory.captures if c.declined and not c.kernels}
    rows += [KernelRow("", "", unit, arch, False, reason) for unit, arch, reason in sorted(declined) if not pattern]
    return sorted(rows, key=lambda row: -(row.share or 0))


def _rows(inventory: Inventory, kernels: list[Kernel]) -> list[KernelRow]:
    rows, loaded = [], None
    skips = {skip.kernel: skip.reason for profile in inventory.profiles for skip in profile.skips}
    with contextlib.closing(Sandbox()) as sandbox:
        for kernel in kernels:
            capture, key = kernel.capture, kernel.identity.key
            obstacle, reason, label = capture.declined, "", kernel.code.name
            try:
                if not obstacle:
                    if loaded is None or loaded[0] is not capture:
                        loaded = capture, UnitCode.load(inventory.workspace, capture)
                    compiler = KernelCompiler(loaded[1], kernel.code)
                    obstacle, reason = compiler.obstacle(), compiler.llvm_obstacle(sandbox)
                    label = compiler.summary(sandbox).lambda_label or label
            except PassSearchError as error:
                obstacle = str(error)
            if key in skips and key not in inventory.recordings:
                obstacle = obstacle or f"not recorded: {skips[key]}"
            rows.append(
                KernelRow(
                    name=kernel.code.name,
                    mangled=kernel.code.mangled,
                    source=capture.unit,
                    arch=kernel.identity.arch,
                    tunable=not obstacle,
                    reason=obstacle or (f"vendor route only: {reason}" if reason else ""),
                    route=None if obstacle else "vendor" if reason else "llvm",
                    label=short_name(label),
                    share=inventory.time_shares.get(key, 0.0) if inventory.profiles else None,
                )
            )
    return rows
