"""Adds the manifest to a compiler's dependency file, so that a change to it rebuilds the object."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from passsearch.errors import warn

_END_OF_RULE = re.compile(r"(?<![\\\r])\r?\n|\Z")
# Make, Ninja and CMake share no way to escape any other character, such as `;`, `=`, `|` or `*`.
_SPELLABLE = re.compile(r"(?!~)[\w/.+,@~%!{} #$:\x80-\U0010ffff-]+(?<![ :])")


def add_dependencies(dependency_files: Iterable[Path], needed: Path) -> None:
    """A file that the compiler did not write is no reason to fail the build."""
    for file in dependency_files:
        with contextlib.suppress(OSError):
            add_dependency(file, needed)


def add_dependency(dependency_file: Path, needed: Path) -> None:
    text = dependency_file.read_text(errors="surrogateescape")
    end = _END_OF_RULE.search(text)
    if not (text.strip() and end):
        return
    if name := _name_of(needed) or _link_to(needed, dependency_file):
        escaped = re.sub(r"([ #:])", r"\\\1", name).replace("$", "$$")
        text = f"{text[: end.start()]} \\\n    {escaped}{text[end.start() :]}"
        dependency_file.write_text(text, errors="surrogateescape")
    else:
        warn(f"{dependency_file} cannot name {needed}, so a change to it rebuilds nothing. Move it to a plainer path.")


def _name_of(file: Path) -> str | None:
    relative = os.path.relpath(file.parent.resolve() / file.name)
    return next(filter(_SPELLABLE.fullmatch, (str(file), relative)), None)


def _link_to(needed: Path, dependency_file: Path) -> str | None:
    """Build tools take a link's time from its target."""
    link = dependency_file.absolute().with_name(f"{dependency_file.name}.manifest")
    if name := _name_of(link):
        link.unlink(missing_ok=True)
        link.symlink_to(needed)
    return name
