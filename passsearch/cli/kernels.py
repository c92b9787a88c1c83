import json
from dataclasses import asdict
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.project import Project
from passsearch.report.terminal import print_kernels


def run(
    pattern: Annotated[str | None, typer.Argument(metavar="[RE]", help="Only the kernels that this selects.")] = None,
    as_json: options.JsonOption = False,
) -> None:
    """List the captured kernels, and whether each can be tuned."""
    rows = Project().kernels(pattern)
    if as_json:
        print(json.dumps([asdict(row) for row in rows], indent=2))
    else:
        print_kernels(rows)
