from pathlib import Path
from typing import Annotated

import typer

from passsearch.formats.lowerings import prepared_path
from passsearch.report.terminal import say
from passsearch.workflow.preparing import prepare


def run(files: Annotated[list[Path], typer.Argument(metavar="FILE.mlir...", help="Files of MLIR kernels.")]) -> None:
    """Lower MLIR kernels and their candidates, so that a host without MLIR can build, tune and release them."""
    for file in files:
        counts = (
            f"{name} has {len(kernel.candidates) - 1} candidates" for name, kernel in prepare(file).kernels.items()
        )
        say(f"Wrote {prepared_path(file)}: {', '.join(counts)}.")
