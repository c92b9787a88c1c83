"""Frees a workspace."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from passsearch.errors import FormatError
from passsearch.formats.recording import Recording
from passsearch.workspace import Workspace

_CHUNK = re.compile(r"[0-9a-f]{32}(\.z)?")


def drop_unused_memory(workspace: Workspace) -> None:
    try:
        used = {name for path in workspace.recordings.glob("*.json") for name in Recording.load(path).chunks}
    except FormatError:
        # A recording that this version cannot read may need any chunk.
        return
    for chunk in workspace.memory.iterdir():
        if chunk.stem not in used and _CHUNK.fullmatch(chunk.name):
            chunk.unlink(missing_ok=True)


def remove_folders(folders: Iterable[Path]) -> int:
    """Returns the bytes freed."""
    freed = 0
    for folder in (folder for folder in folders if folder.is_dir()):
        freed += sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())
        shutil.rmtree(folder)
    return freed
