from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.report.terminal import say
from passsearch.workflow.merging import merge
from passsearch.workspace import Workspace


def run(
    files: Annotated[list[Path], typer.Argument(metavar="F...", help="Manifests; they may hold conflict markers.")],
    manifest: options.ManifestOption = None,
) -> None:
    """Add the entries of other manifests to the project's."""
    path = Workspace.here().manifest(manifest)
    say(f"Entries in {path}: {len(merge(path, files).entries)}")
