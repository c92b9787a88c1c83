"""Variants' PTX, kept beside a manifest so that a release build needs no LLVM."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from passsearch.formats.blobs import digest
from passsearch.formats.document import read_text, write_atomically
from passsearch.formats.manifest import Manifest, Variant

_HEADER = "// passsearch bundle, version 2\n"
_EARLY_HEADER = "// passsearch bundle, version 1\n"
_FILE = re.compile(r"[0-9a-f]{24}\.ptx")


@dataclass(frozen=True)
class Bundle:
    manifest: Path

    @property
    def folder(self) -> Path:
        return self.manifest.with_name(f"{self.manifest.stem}.variants")

    def path(self, kernel_hash: str, variant: Variant) -> Path:
        """The name covers the guard, so that code is never used under another guard than its own."""
        guard = variant.guard.model_dump_json(exclude_defaults=True)
        return self.folder / f"{digest(kernel_hash + variant.recipe.key + variant.ptx_hash + guard, 24)}.ptx"

    def read(self, kernel_hash: str, variant: Variant) -> str | None:
        path = self.path(kernel_hash, variant)
        if not path.is_file():
            return None
        text = read_text(path, "bundled variant", "Write it again with `passsearch tune --bundle`.").replace("\r", "")
        return text if text.startswith((_HEADER, _EARLY_HEADER)) else None

    def update(self, new: Mapping[Path, tuple[str, bool]], manifest: Manifest) -> None:
        """Each new file's PTX comes with whether the proofs in its stored guard are today's. Unused files go."""
        kept = {self.path(entry.kernel.hash, variant) for entry in manifest.entries for variant in entry.variants}
        self.folder.mkdir(exist_ok=True)
        for path, (ptx, is_proved) in new.items():
            write_atomically(path, ((_HEADER if is_proved else _EARLY_HEADER) + ptx).encode())
        for path in self.folder.iterdir():
            if _FILE.fullmatch(path.name) and path not in kept:
                path.unlink()


def is_early(ptx: str) -> bool:
    """Whether its code or its guard may predate the corrections of extents and flushing."""
    return ptx.startswith(_EARLY_HEADER)
