from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.project import Project
from passsearch.report.terminal import print_results, say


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
    project = Project(manifest=manifest)
    results = project.tune(
        kernel=kernel,
        budget=budget,
        rtol=rtol,
        min_share=min_share,
        address=address,
        nodes=nodes,
        bundle=bundle,
        progress=True,
    )
    print_results(results)
    say(f"Entries in {project.manifest}: {sum(bool(result.variants) for result in results.kernels)}")
