from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.formats.inventory import Inventory
from passsearch.report.live import LiveProgress
from passsearch.report.results import gather
from passsearch.report.terminal import print_results, say
from passsearch.search.tuner import TuneOptions, tune
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workspace import Workspace


def run(
    kernel: options.KernelOption = None,
    budget: options.BudgetOption = "5m",
    rtol: options.RtolOption = 0.0,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="Join this Ray cluster.")] = None,
    min_share: Annotated[float, typer.Option(min=0, max=1, help="Skip kernels with less of the GPU time.")] = 0.01,
    bundle: options.BundleOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Search for faster variants, and write the confirmed ones to the manifest. It resumes by itself."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    tuning = TuneOptions(kernel, options.parse_seconds(budget), options.check_rtol(rtol), address, min_share)
    with LiveProgress() as progress:
        result = tune(workspace, path, tuning, progress)
    refresh_bundle(Inventory(workspace), path, create=bundle)
    print_results(gather(Inventory(workspace), result))
    say(f"Entries in {path}: {len(result.entries)}")
