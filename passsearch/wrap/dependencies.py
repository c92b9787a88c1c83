"""Adds the manifest to a compiler's dependency file, so that a change to it rebuilds the object."""

import re
from pathlib import Path

_END_OF_RULE = re.compile(r"(?<![\\\r])\r?\n|\Z")


def add_dependency(dependency_file: Path, needed: Path) -> None:
    text = dependency_file.read_text(errors="surrogateescape")
    escaped = re.sub(r"([ #])", r"\\\1", str(needed)).replace("$", "$$")
    end = _END_OF_RULE.search(text)
    if text.strip() and end:
        text = f"{text[: end.start()]} \\\n    {escaped}{text[end.start() :]}"
        dependency_file.write_text(text, errors="surrogateescape")
