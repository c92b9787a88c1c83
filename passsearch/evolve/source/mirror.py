"""A scratch copy of a unit's own files in which some differ, so that no source file changes."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import DeclinedError
from passsearch.evolve.source.definition import as_bytes

# Files' new contents, by their resolved paths.
Contents = Mapping[Path, str]


@dataclass(frozen=True)
class Mirror:
    scratch: Path
    folder: Path
    # As the compiler spells them, from `folder`.
    names: Sequence[str]

    def place(self, name: str | Path) -> Path:
        return Path(f"{self.scratch}{self.folder / name}")

    def redirected(self, words: Sequence[str]) -> list[str]:
        copies = set(map(self.place, self.names))
        return [str(self.place(word)) if self.place(word) in copies else word for word in words]

    def search_flags(self, words: Sequence[str]) -> list[str]:
        """For the copies of the folders that these words search. The originals still serve what was not copied."""
        flags = []
        for before, word in zip(("", *words), words, strict=False):
            option, folder = (before, word) if before in ("-I", "-iquote") else (word[:2], word[2:])
            if option in ("-I", "-iquote") and folder and self.place(folder).is_dir():
                flags += [option, str(self.place(folder))]
        return flags

    def unmirrored(self, text: str) -> str:
        """With the names that the build sees, since `__FILE__` can reach the code."""
        spelled = {os.path.normpath(self.place(name)): name for name in self.names}
        quoted = re.compile(f'"({re.escape(str(self.scratch))}(/[^"\n]*))"')
        return quoted.sub(lambda path: f'"{spelled.get(os.path.normpath(path[1]), path[2])}"', text)


@contextlib.contextmanager
def mirrored(root: Path, folder: Path, names: Sequence[str], contents: Contents) -> Iterator[Mirror]:
    with tempfile.TemporaryDirectory(prefix="passsearch-") as scratch:
        mirror = Mirror(Path(scratch).resolve(), folder, names)
        files = [folder / name for name in names]
        for file in files:
            if not (copy := mirror.place(file)).resolve().is_relative_to(mirror.scratch):
                raise DeclinedError(f"the path {file} climbs above the root folder")
            os.makedirs(copy.parent, exist_ok=True)
            shutil.copy2(file, copy)
            copy.chmod(0o600)
            if file.resolve() in contents:
                copy.write_bytes(as_bytes(contents[file.resolve()]))
        # The host side and other architectures may include more. Links come last, so nothing is written through one.
        above = {parent for file in files for parent in file.parents if parent.resolve().is_relative_to(root)}
        for entry in (entry for parent in above for entry in parent.iterdir()):
            if not os.path.lexists(link := mirror.place(entry)):
                link.symlink_to(entry)
        yield mirror
