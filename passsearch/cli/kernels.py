import json
from dataclasses import asdict

from passsearch.cli import options
from passsearch.formats.inventory import Inventory
from passsearch.report.kernels import list_kernels
from passsearch.report.terminal import print_kernels
from passsearch.workspace import Workspace


def run(as_json: options.JsonOption = False) -> None:
    """List the captured kernels, and whether each can be tuned."""
    rows = list_kernels(Inventory(Workspace.here()))
    if as_json:
        print(json.dumps([asdict(row) for row in rows], indent=2))
    else:
        print_kernels(rows)
