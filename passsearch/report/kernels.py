"""The captured kernels, and whether each can be tuned."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.selection import matching
from passsearch.compile.splitting import by_capture, stored_compilers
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
        found = {kernel: row for part in parts for kernel, row in part.items()}
    rows = [found[kernel] for kernel in kernels]
    declined = {(c.unit, c.arch or "", c.declined) for c in inventory.captures if c.declined and not c.kernels}
    rows += [KernelRow("", "", unit, arch, False, reason) for unit, arch, reason in sorted(declined) if not pattern]
    return sorted(rows, key=lambda row: -(row.share or 0))


def _rows(inventory: Inventory, kernels: list[Kernel]) -> dict[Kernel, KernelRow]:
    rows = {}
    skips = {skip.kernel: skip.reason for profile in inventory.profiles for skip in profile.skips}
    with contextlib.closing(Sandbox()) as sandbox:
        for group in by_capture(kernels):
            for kernel, (obstacle, reason, label) in zip(group, _findings(inventory, group, sandbox), strict=True):
                if (key := kernel.identity.key) in skips and key not in inventory.recordings:
                    obstacle = obstacle or f"not recorded: {skips[key]}"
                rows[kernel] = KernelRow(
                    name=kernel.code.name,
                    mangled=kernel.code.mangled,
                    source=kernel.capture.unit,
                    arch=kernel.identity.arch,
                    tunable=not obstacle,
                    reason=obstacle or (f"vendor route only: {reason}" if reason else ""),
                    route=None if obstacle else "vendor" if reason else "llvm",
                    label=short_name(label or kernel.code.name),
                    share=inventory.time_shares.get(key, 0.0) if inventory.profiles else None,
                )
    return rows


def _findings(inventory: Inventory, kernels: list[Kernel], sandbox: Sandbox) -> list[tuple[str, str, str]]:
    """For each of one capture's kernels: why it cannot be tuned, why LLVM's route is closed, and its lambda."""
    if declined := kernels[0].capture.declined:
        return [(declined, "", "")] * len(kernels)
    try:
        compilers = stored_compilers(inventory.workspace, kernels, sandbox)
        return [(c.obstacle(), c.llvm_obstacle(sandbox), c.summary(sandbox).lambda_label) for _, c in compilers]
    except PassSearchError as error:
        return [(str(error), "", "")] * len(kernels)
