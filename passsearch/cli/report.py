import json

from passsearch.cli import options
from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.report.results import gather
from passsearch.report.terminal import print_results
from passsearch.workspace import Workspace


def run(as_json: options.JsonOption = False, manifest: options.ManifestOption = None) -> None:
    """Show each kernel's variants, their evidence, and why other kernels have none."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    results = gather(Inventory(workspace), Manifest.load(path) if manifest else Manifest.load_or_empty(path))
    if not results.kernels and not path.exists():
        raise PassSearchError(
            f"there is nothing to report: no recording, and no {path}. Run `passsearch record` and `tune`."
        )
    if as_json:
        print(json.dumps(results.fields(), indent=2))
    else:
        print_results(results)
