from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.formats.inventory import Inventory
from passsearch.project import Project
from passsearch.report.terminal import print_profile
from passsearch.workspace import Workspace


def run(
    command: options.CommandArgument,
    launcher: options.LauncherOption = "",
    kernel: options.KernelOption = None,
    launches: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="Launches to keep, by kernel and block.")
    ] = 3,
    max_size: Annotated[str, typer.Option(metavar="SIZE", help="Skip a launch that reaches more memory.")] = "16G",
    ranks: Annotated[
        str | None, typer.Option(metavar="N,N", help="MPI ranks that save launches. Default: all.")
    ] = None,
    wait: Annotated[str, typer.Option(metavar="T", help="How long a saved launch may take.")] = "10s",
) -> None:
    """Run the application, time all of its kernels, and save a few launches of each."""
    project = Project()
    profile = project.record(
        command,
        launcher=launcher,
        kernel=kernel,
        launches=launches,
        max_bytes=options.parse_bytes(max_size),
        ranks=options.parse_integers(ranks, "--ranks") if ranks else (),
        wait=options.parse_seconds(wait, "--wait"),
    )
    print_profile(profile, Inventory(Workspace.of(project.root)))
