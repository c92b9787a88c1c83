"""Looks programs up on PATH. Every call of the wrapper imports this, so it imports almost nothing."""

import os
from collections.abc import Iterator

_WRAPPER_MARK = b"passsearch toolchain wrapper"


def is_path_wrapper(program: str) -> bool:
    """Whether this is one of toolchain_wrappers/."""
    try:
        with open(program, "rb") as file:
            return _WRAPPER_MARK in file.read(200)
    except OSError:
        return False


def programs_named(name: str) -> Iterator[str]:
    """Every real program of this name on PATH."""
    for folder in os.get_exec_path():
        program = os.path.join(folder, name)
        if os.path.isfile(program) and os.access(program, os.X_OK) and not is_path_wrapper(program):
            yield program
