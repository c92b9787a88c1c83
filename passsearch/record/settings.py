"""What to record, and the file that tells the recorder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.compile.selection import matching
from passsearch.compile.unit import UnitCode
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.results.profile import Skip
from passsearch.toolchain import find_cupti

# State that lives in the driver, where the recorder cannot save it.
_HIDDEN_STATE = {
    "it uses textures or surfaces": re.compile(r"\b(?:tex|tld4|txq|suld|sust|sured|suq)\."),
    "it uses the device heap": re.compile(r"\.extern \.func.*\b(?:malloc|free)\b"),
    "it launches kernels itself": re.compile(r"\.extern \.func.*(?:cudaLaunchDevice|cudaCDP2|cudaGetParameterBuffer)"),
}


@dataclass(frozen=True)
class RecordOptions:
    kernel: str | None = None
    launches: int = 3
    max_bytes: int = 16 << 30
    ranks: Sequence[int] = ()
    wait_seconds: float = 10.0


def choose_kernels(inventory: Inventory, pattern: str | None) -> tuple[dict[str, set[str]], list[Skip]]:
    """The symbols to save, each with the variables it may use; and the kernels that cannot be replayed."""
    chosen = {kernel.identity for kernel in matching(inventory, pattern)}
    wanted: dict[str, set[str]] = {}
    skips = []
    linked = _linked_variables(inventory)
    # Every capture, since an older build of the same kernel may use another symbol.
    for capture in (capture for capture in inventory.captures if capture.kernels and not capture.declined):
        ptx = UnitCode.load(inventory.workspace, capture).ptx
        for code in capture.kernels:
            identity = Kernel(capture, code).identity
            reached = ptx.reached([code.mangled]) if identity in chosen else []
            text = "\n".join(symbol.text for symbol in reached)
            if reason := next((why for why, sign in _HIDDEN_STATE.items() if sign.search(text)), None):
                skips.append(Skip(symbol=code.mangled, kernel=identity.key, reason=reason))
            elif reached:
                # A variable that starts as a function's address holds one that is good in one module only.
                own = {name for name in code.variables if len(ptx.reached([name])) == 1}
                calls_out = any(symbol.kind == "func" and not symbol.is_definition for symbol in reached)
                wanted.setdefault(code.mangled, set()).update(own, linked if calls_out and capture.relocatable else ())
    return wanted, skips


def _linked_variables(inventory: Inventory) -> set[str]:
    captures = (capture for capture in inventory.captures if capture.relocatable and capture.ptx)
    modules = (UnitCode.load(inventory.workspace, capture).ptx for capture in captures)
    return {s.name for ptx in modules for s in ptx.items if s.is_state and len(ptx.reached([s.name])) == 1}


def write_settings(folder: Path, wanted: Mapping[str, set[str]], options: RecordOptions) -> None:
    lines = [
        f"cupti {find_cupti()}",
        f"saves {options.launches + 1}",
        f"bytes {options.max_bytes}",
        f"wait-ms {round(1000 * options.wait_seconds)}",
        *(f"rank {rank}" for rank in options.ranks),
    ]
    for symbol, variables in wanted.items():
        lines += [f"kernel {symbol}", *(f"variable {name}" for name in sorted(variables))]
    (folder / "blobs").mkdir()
    (folder / "settings").write_text("\n".join(lines) + "\n")
