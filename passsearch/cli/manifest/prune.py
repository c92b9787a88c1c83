from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.cli.manifest.changing import show_and_apply
from passsearch.formats.inventory import Inventory
from passsearch.workflow.upkeep.pruning import plan_pruning
from passsearch.workspace import Workspace


def run(
    stale: Annotated[bool, typer.Option("--stale", help="Also drop all else that `check` lists.")] = False,
    dry_run: options.DryRunOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Drop the entries whose kernel is gone, as the latest capturing builds show."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    show_and_apply(path, plan_pruning(Inventory(workspace), path, stale), dry_run)
