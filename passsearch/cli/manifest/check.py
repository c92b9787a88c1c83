from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.report.terminal import printable, say
from passsearch.workflow.checking import missing_entries, stale_entries
from passsearch.workspace import Workspace


def run(
    binary: Annotated[Path | None, typer.Argument(help="A release build's program, library or object.")] = None,
    manifest: options.ManifestOption = None,
) -> None:
    """Fail if an entry is stale, or is missing from a binary. It needs no GPU."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    loaded = Manifest.load(path)
    problems = stale_entries(Inventory(workspace), loaded, Bundle(path), trusts_binary=binary is not None)
    problems += missing_entries(loaded, binary) if binary else []
    if problems:
        listed = printable("".join(f"\n  {problem}" for problem in problems))
        raise PassSearchError(f"not every entry applies. For stale ones, record and tune again.{listed}")
    say(f"All entries ({len(loaded.entries)}) are current{f' and in {binary}' if binary else ''}.")
