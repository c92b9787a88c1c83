"""Lowers an MLIR file's candidates, for a host that has no MLIR."""

import contextlib
from pathlib import Path

from passsearch.compile.mlir.lowering import EXPLORING_SECONDS, explored, lower_file
from passsearch.compile.sandbox import Sandbox
from passsearch.formats.document import write_atomically
from passsearch.formats.lowerings import Lowerings, prepared_path


def prepare(source: Path) -> Lowerings:
    with contextlib.closing(Sandbox(EXPLORING_SECONDS)) as sandbox:
        lowerings = explored(lower_file(source, sandbox), sandbox)
    write_atomically(prepared_path(source), lowerings.packed())
    return lowerings
