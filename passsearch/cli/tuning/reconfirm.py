from collections.abc import Iterator

from passsearch.cli import options
from passsearch.cli.manifest.changing import show_and_apply
from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.upkeep.changes import Change
from passsearch.workflow.upkeep.reconfirming import reconfirm
from passsearch.workspace import Workspace


def run(
    kernel: options.KernelOption = None, dry_run: options.DryRunOption = False, manifest: options.ManifestOption = None
) -> None:
    """Check and time the stored recipes again, with no search: after an edit, or with a new toolkit."""
    workspace = Workspace.here()
    path, inventory, stale = workspace.manifest(manifest), Inventory(workspace), []

    def changes() -> Iterator[Change]:
        for renewal in reconfirm(inventory, Manifest.load(path), kernel):
            stale.append(renewal.stays_stale)
            yield renewal.change

    show_and_apply(path, changes(), dry_run)
    if not dry_run:
        refresh_bundle(inventory, path, create=False)
    if any(stale):
        raise PassSearchError(f"entries that are still stale: {sum(stale)}. Their lines above say why.")
