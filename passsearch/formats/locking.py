"""Lets commands that change one file take turns."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from passsearch.errors import PassSearchError


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Locks the file's folder, which outlives an atomic write and needs no lock file. It cannot be nested."""
    try:
        folder = os.open(path.resolve().parent, os.O_RDONLY)
    except OSError as error:
        raise PassSearchError(f"cannot write {path}: {error.strerror}. Check its folder.") from error
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
