import json
from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.report.terminal import printable, say
from passsearch.workflow.checking import check
from passsearch.workspace import Workspace


def run(
    binaries: Annotated[
        list[Path] | None, typer.Argument(metavar="[BINARY]...", help="A release's programs, libraries or objects.")
    ] = None,
    as_json: options.JsonOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Fail if an entry is stale, or is in none of the binaries. It needs no GPU."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    loaded = Manifest.load(path)
    problems = check(Inventory(workspace), path, loaded, binaries or ())
    if as_json:
        print(json.dumps({"entries": len(loaded.entries), "problems": [p.fields() for p in problems]}, indent=2))
    if problems:
        listed = printable("".join(dict.fromkeys(f"\n  {problem.message}" for problem in problems)))
        remedy = "`passsearch reconfirm` or `tune` renews a stale one, and `prune` drops one whose kernel is gone"
        raise PassSearchError(f"not every entry applies. {remedy}.{listed}")
    if not as_json:
        places = f" and in {', '.join(map(str, binaries))}" if binaries else ""
        say(f"All entries ({len(loaded.entries)}) are current{places}.")
