from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import UsageError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.workflow.showing import variant_texts
from passsearch.workspace import Workspace


def run(
    pattern: options.PatternArgument,
    ir: Annotated[bool, typer.Option("--ir", help="Print optimised LLVM IR.")] = False,
    ptx: Annotated[bool, typer.Option("--ptx", help="Print PTX.")] = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Print the variants that the manifest gives."""
    if ir == ptx:
        raise UsageError("give either --ir or --ptx.")
    workspace = Workspace.here()
    for text in variant_texts(Inventory(workspace), Manifest.load(workspace.manifest(manifest)), pattern, ir):
        print(text)
