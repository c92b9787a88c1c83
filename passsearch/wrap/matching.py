"""Which manifest entries apply to a unit's kernels, and which have gone stale."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from passsearch.formats.capture import CapturedKernel
from passsearch.formats.manifest import Entry, Manifest, Toolchain, Variant

CORRECTED = "passsearch has been corrected since it was written"
BLIND_HASH = f"{CORRECTED}: an edit of the kernel's literals could go unseen; rebuild through the wrapper"


@dataclass
class Matches:
    entries: list[tuple[CapturedKernel, Entry]] = field(default_factory=list)
    # Each with its cause.
    stale: list[tuple[Entry, str]] = field(default_factory=list)


def match(manifest: Manifest, unit: str, arch: str, configuration: str, kernels: Sequence[CapturedKernel]) -> Matches:
    matches = Matches()
    entries = [entry for entry in manifest.entries if entry.kernel.arch == arch]
    by_code: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        by_code[entry.kernel.name, entry.kernel.hash].append(entry)
    for kernel in kernels:
        same = by_code[kernel.name, kernel.hash]
        own = [entry for entry in same if entry.kernel.unit == unit]
        # Link order decides which unit's copy of a template is launched, so every copy gets the entry.
        if found := own or (same if kernel.is_template else []):
            matches.entries.append((kernel, found[0]))
    applied = {entry.kernel for _, entry in matches.entries}
    served = {kernel.name for kernel in applied}
    configurations = {entry.configuration for entry in entries if entry.kernel.unit == unit}
    for entry in entries:
        if entry.kernel.unit != unit or entry.kernel in applied:
            continue
        # An entry for another way of building this unit is not stale while this way has entries of its own.
        is_for_another_build = entry.configuration != configuration and (
            entry.kernel.name in served or configuration in configurations
        )
        if not is_for_another_build:
            is_blind = any(entry.kernel.hash == kernel.blind_hash for kernel in kernels)
            matches.stale.append((entry, BLIND_HASH if is_blind else "the kernel's code or flags have changed"))
    return matches


def is_wanted(variant: Variant) -> bool:
    return variant.evidence.kind != "predicted" or os.environ.get("PASSSEARCH_PREDICTED") == "1"


def toolchain_change(tuned: Toolchain, current: Toolchain) -> str:
    """What voids the evidence. Another LLVM matters only if the variant's PTX changes with it."""
    if tuned.ptxas != current.ptxas:
        return f"ptxas is {current.ptxas}, not {tuned.ptxas}"
    if tuned.ptxas_flags != current.ptxas_flags:
        return f"ptxas's flags are {list(current.ptxas_flags)}, not {list(tuned.ptxas_flags)}"
    return ""
