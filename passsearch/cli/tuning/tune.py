from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.cli.tuning import configured
from passsearch.formats.inventory import Inventory
from passsearch.formats.project.settings import Settings
from passsearch.report.live import LiveProgress
from passsearch.report.results import gather
from passsearch.report.terminal import print_results, say
from passsearch.search.tuner import TuneOptions, tune
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workspace import Workspace


def run(
    kernel: options.KernelOption = None,
    budget: options.BudgetOption = None,
    rtol: options.RtolOption = None,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="Join this Ray cluster.")] = None,
    nodes: Annotated[
        int, typer.Option(metavar="N", min=1, help="With --address, wait until the cluster has this many nodes.")
    ] = 1,
    min_share: options.MinShareOption = None,
    bundle: options.BundleOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Search for faster variants, and write the confirmed ones to the manifest. It resumes by itself.

    With no GPU, it ranks them by a model, checks them on the CPU and marks them as predicted.
    """
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    chosen = configured.tuning(Settings.of(workspace.root).tune, kernel, budget, rtol, min_share)
    seconds = options.parse_seconds(chosen.budget or "5m")
    tuning = TuneOptions(
        kernel=chosen.kernel,
        seconds=seconds,
        rtol=chosen.rtol,
        address=address,
        min_share=chosen.min_share,
        nodes=nodes,
    )
    with LiveProgress() as progress:
        result = tune(workspace, path, tuning, progress)
    refresh_bundle(Inventory(workspace), path, create=bundle)
    print_results(gather(Inventory(workspace), result))
    say(f"Entries in {path}: {len(result.entries)}")
