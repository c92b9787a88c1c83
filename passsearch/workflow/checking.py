"""Finds, with no GPU, the entries that a release build would not apply or did not apply."""

import contextlib
import mmap
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from passsearch.compile.sandbox import Sandbox
from passsearch.compile.splitting import compilers_for
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError, DeclinedError, PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.capture import Capture, Identity
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.manifest import Entry, Manifest
from passsearch.nvidia.assemble import Assembler
from passsearch.nvidia.names import VARIANT_MARK, stable_name
from passsearch.wrap.matching import is_wanted, match
from passsearch.wrap.rebuild import rebuild

_TAG = re.compile(VARIANT_MARK.encode() + rb"_([0-9a-f]{12})\0")
_LAST_WORD = re.compile(rb"(?<![\w$])[\w$]++\Z")
_MAX_SYMBOL = 1 << 16


@dataclass(frozen=True)
class Problem:
    """`outdated` and `uncaptured` say that the entry cannot be judged. `recipe` is the key of its one stale variant."""

    kind: Literal["stale", "outdated", "uncaptured", "missing"]
    kernel: Identity
    message: str
    recipe: str | None = None

    def fields(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.kernel.model_dump(), "recipe": self.recipe, "message": self.message}


def title(kernel: Identity) -> str:
    return f"{bare_name(kernel.name)} in {kernel.unit}"


def check(inventory: Inventory, path: Path, manifest: Manifest, binaries: Sequence[Path] = ()) -> list[Problem]:
    missing = missing_entries(manifest, binaries) if binaries else []
    built = max((binary.stat().st_mtime_ns for binary in binaries), default=None)
    return stale_entries(inventory, manifest, Bundle(path), built) + missing


def stale_entries(inventory: Inventory, manifest: Manifest, bundle: Bundle, built: int | None = None) -> list[Problem]:
    """Judged by the latest capturing builds. A binary that was `built` after an edit stands in for a new capture."""
    problems: list[Problem] = []
    places: dict[tuple[str, str], list[Identity]] = defaultdict(list)
    for entry in manifest.entries:
        places[entry.kernel.unit, entry.kernel.arch].append(entry.kernel)
    with contextlib.closing(Sandbox()) as sandbox:
        for (unit, arch), kernels in places.items():
            captures = [c for c in inventory.captures if (c.unit, c.arch) == (unit, arch) and not c.declined]
            current = {c.configuration: c for c in captures if not inventory.edited_files(c)}
            for capture in current.values():
                problems += _stale_in(inventory, manifest, bundle, capture, sandbox)
            if captures and not current:
                edited = max(inventory.edited_files(captures[-1]), key=lambda file: file.stat().st_mtime_ns)
                if built is None or edited.stat().st_mtime_ns > built:
                    name = os.path.relpath(edited, inventory.workspace.root)
                    message = f"{name} was edited after {unit} was built for {arch}; rebuild through the wrapper"
                    problems += [Problem("outdated", kernel, message) for kernel in kernels]
            elif not captures and built is None:
                message = f"{unit} has no capture of its current source for {arch}; rebuild through the wrapper"
                problems += [Problem("uncaptured", kernel, message) for kernel in kernels]
    return list(dict.fromkeys(problems))


def _stale_in(
    inventory: Inventory, manifest: Manifest, bundle: Bundle, capture: Capture, sandbox: Sandbox
) -> Iterator[Problem]:
    matches = match(manifest, capture.unit, capture.arch or "", capture.configuration, capture.kernels)
    for entry, cause in matches.stale:
        yield Problem("stale", entry.kernel, f"{title(entry.kernel)} is stale: {cause}")
    unit = UnitCode.load(inventory.workspace, capture)
    toolchain = Assembler.of(inventory.workspace, capture).toolchain(None)
    compilers = compilers_for(unit, [kernel for kernel, _ in matches.entries], sandbox)
    for (_, entry), compiler in zip(matches.entries, compilers, strict=True):
        for variant in filter(is_wanted, entry.variants):
            try:
                rebuild(compiler, variant, toolchain, bundle, sandbox)
            except (CompileError, DeclinedError) as error:
                yield Problem("stale", entry.kernel, f"{title(entry.kernel)} is stale: {error}", variant.recipe.key)


def missing_entries(manifest: Manifest, binaries: Sequence[Path]) -> list[Problem]:
    """An entry must be whole in one of the binaries."""
    contents = list(map(_variants_in, binaries))

    def is_present(entry: Entry) -> bool:
        wanted = {(entry.kernel.name, variant.recipe.key) for variant in entry.variants if is_wanted(variant)}
        return any(wanted <= present for present in contents)

    # A binary is built one way, so of a kernel's entries for several ways, one is enough.
    served: dict[tuple[str, str], set[str]] = defaultdict(set)
    for entry in filter(is_present, manifest.entries):
        served[entry.kernel.unit, entry.kernel.name].add(entry.configuration)
    place = binaries[0] if len(binaries) == 1 else f"all {len(binaries)} binaries"
    advice = "if that tree was built before, rebuild it with --clean-first"
    return [
        Problem("missing", entry.kernel, f"{title(entry.kernel)} is missing from {place}; {advice}")
        for entry in manifest.entries
        if not (is_present(entry) or served[entry.kernel.unit, entry.kernel.name] - {entry.configuration})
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
