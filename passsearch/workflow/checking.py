"""Finds, with no GPU, the entries that a release build would not apply or did not apply."""

import contextlib
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.unit import UnitCode
from passsearch.compile.variant import KernelCompiler
from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.formats.blobs import digest
from passsearch.formats.bundle import Bundle
from passsearch.formats.capture import Capture
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.manifest import Entry, Manifest
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.names import VARIANT_MARK, stable_name
from passsearch.wrap.matching import is_wanted, match
from passsearch.wrap.rebuild import rebuild

_TAG = re.compile(VARIANT_MARK.encode() + rb"_([0-9a-f]{12})\0")
_LAST_WORD = re.compile(rb"(?<![\w$])[\w$]++\Z")
_MAX_SYMBOL = 1 << 16


def _title(entry: Entry) -> str:
    return f"{bare_name(entry.kernel.name)} in {entry.kernel.unit}"


def stale_entries(inventory: Inventory, manifest: Manifest, bundle: Bundle, trusts_binary: bool = False) -> list[str]:
    """Judged by the latest capturing builds. With a binary to check, a missing or old capture is no fault."""
    problems = []
    latest = {(c.unit, c.arch, c.configuration): c for c in inventory.captures if not c.declined}
    with contextlib.closing(Sandbox()) as sandbox:
        for unit, arch in dict.fromkeys((entry.kernel.unit, entry.kernel.arch) for entry in manifest.entries):
            captures = [c for c in latest.values() if (c.unit, c.arch) == (unit, arch) and _is_current(inventory, c)]
            if not captures and not trusts_binary:
                problems.append(f"{unit} has no capture of its current source for {arch}; rebuild through the wrapper")
            for capture in captures:
                problems += _stale_in(inventory, manifest, bundle, capture, sandbox)
    return list(dict.fromkeys(problems))


def _is_current(inventory: Inventory, capture: Capture) -> bool:
    source = inventory.workspace.root / capture.unit
    return not source.is_file() or digest(source.read_bytes()) == capture.source_digest


def _stale_in(
    inventory: Inventory, manifest: Manifest, bundle: Bundle, capture: Capture, sandbox: Sandbox
) -> Iterator[str]:
    matches = match(manifest, capture.unit, capture.arch or "", capture.configuration, capture.kernels)
    yield from (f"{_title(entry)} is stale: {cause}" for entry, cause in matches.stale)
    unit = UnitCode.load(inventory.workspace, capture)
    toolchain = Assembler.of(inventory.workspace, capture).toolchain(None)
    for kernel, entry in matches.entries:
        compiler = KernelCompiler(unit, kernel)
        for variant in filter(is_wanted, entry.variants):
            try:
                rebuild(compiler, variant, toolchain, bundle, sandbox)
            except (CompileError, DeclinedError) as error:
                yield f"{_title(entry)} is stale: {error}"


def missing_entries(manifest: Manifest, binary: Path) -> list[str]:
    present = _variants_in(binary)

    def is_present(entry: Entry) -> bool:
        return all((entry.kernel.name, v.recipe.key) in present for v in entry.variants if is_wanted(v))

    # One binary is built one way, so of a kernel's entries for several ways, one is enough.
    served = {(e.kernel.unit, e.kernel.name, e.configuration) for e in manifest.entries if is_present(e)}
    return [
        f"{_title(entry)} is missing from {binary}; if that tree was built before, rebuild it with --clean-first"
        for entry in manifest.entries
        if not is_present(entry)
        and not any(
            (unit, name) == (entry.kernel.unit, entry.kernel.name) and way != entry.configuration
            for unit, name, way in served
        )
    ]


def _variants_in(binary: Path) -> set[tuple[str, str]]:
    """The guard code registers each variant by its symbol, so even a stripped binary holds the names."""
    try:
        with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = set()
            for tag in list(_TAG.finditer(data)):
                before = data[max(0, tag.start() - _MAX_SYMBOL) : tag.start()].rpartition(b"\0")[2]
                if word := _LAST_WORD.search(before):
                    found.add((stable_name(word[0].decode()), bytes(tag[1]).decode()))
            return found
    except (OSError, ValueError) as error:
        raise PassSearchError(f"cannot read the binary {binary}: {error}. Name a built program or library.") from error
