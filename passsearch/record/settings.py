"""What to record, and the file that tells the recorder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from passsearch.compile.selection import matching
from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError
from passsearch.formats.guard import Slot
from passsearch.formats.inventory import Inventory, Kernel
from passsearch.formats.results.profile import Skip
from passsearch.record.textures import texture_slots
from passsearch.toolchain import find_cupti

# State that lives in the driver, where the recorder cannot save it.
_HIDDEN_STATE = {
    "it uses surfaces": re.compile(r"\b(?:suld|sust|sured|suq)\."),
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


@dataclass
class Wanted:
    """What a kernel may use beside the memory that its arguments point to."""

    variables: set[str] = field(default_factory=set)
    textures: set[Slot] = field(default_factory=set)


def choose_kernels(inventory: Inventory, pattern: str | None) -> tuple[dict[str, Wanted], list[Skip]]:
    """The symbols to save, and the kernels that cannot be replayed."""
    chosen = {kernel.identity for kernel in matching(inventory, pattern)}
    wanted: dict[str, Wanted] = {}
    skips = []
    linked = _linked_variables(inventory)
    # Every capture, since an older build of the same kernel may use another symbol.
    for capture in (capture for capture in inventory.captures if capture.kernels and not capture.declined):
        ptx = UnitCode.load(inventory.workspace, capture).ptx
        for code in capture.kernels:
            identity = Kernel(capture, code).identity
            if identity not in chosen:
                continue
            reached = ptx.reached([code.mangled])
            try:
                _refuse_hidden_state("\n".join(symbol.text for symbol in reached))
                textures = texture_slots(reached)
            except DeclinedError as error:
                skips.append(Skip(symbol=code.mangled, kernel=identity.key, reason=str(error)))
                continue
            # A variable that starts as a function's address holds one that is good in one module only.
            own = {name for name in code.variables if len(ptx.reached([name])) == 1}
            calls_out = any(symbol.kind == "func" and not symbol.is_definition for symbol in reached)
            found = wanted.setdefault(code.mangled, Wanted())
            found.variables.update(own, linked if calls_out and capture.relocatable else ())
            found.textures |= textures
    return wanted, skips


def _refuse_hidden_state(ptx: str) -> None:
    for reason, sign in _HIDDEN_STATE.items():
        if sign.search(ptx):
            raise DeclinedError(reason)


def _linked_variables(inventory: Inventory) -> set[str]:
    captures = (capture for capture in inventory.captures if capture.relocatable and capture.ptx)
    modules = (UnitCode.load(inventory.workspace, capture).ptx for capture in captures)
    return {s.name for ptx in modules for s in ptx.items if s.is_state and len(ptx.reached([s.name])) == 1}


def write_settings(folder: Path, wanted: Mapping[str, Wanted], options: RecordOptions) -> None:
    lines = [
        f"cupti {find_cupti()}",
        f"saves {options.launches + 1}",
        f"bytes {options.max_bytes}",
        f"wait-ms {round(1000 * options.wait_seconds)}",
        *(f"rank {rank}" for rank in options.ranks),
    ]
    for symbol, uses in wanted.items():
        lines += [f"kernel {symbol}", *(f"variable {name}" for name in sorted(uses.variables))]
        lines += [f"texture {parameter} {offset}" for parameter, offset in sorted(uses.textures)]
    (folder / "blobs").mkdir()
    (folder / "settings").write_text("\n".join(lines) + "\n")
