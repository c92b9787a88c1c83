from passsearch.cli import options
from passsearch.cli.manifest.changing import show_and_apply
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.workflow.upkeep.pruning import plan_unpinning
from passsearch.workspace import Workspace


def run(
    pattern: options.PatternArgument, dry_run: options.DryRunOption = False, manifest: options.ManifestOption = None
) -> None:
    """Drop the pinned variants of the kernels that match. Measured ones stay."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    show_and_apply(path, plan_unpinning(Inventory(workspace), Manifest.load(path), pattern), dry_run)
