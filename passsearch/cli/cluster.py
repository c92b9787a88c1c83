import sys
from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import PassSearchError
from passsearch.formats.document import write_atomically
from passsearch.formats.project.settings import Settings
from passsearch.report.terminal import say
from passsearch.workflow.host.slurm import HEADING, SlurmJob, sbatch_script
from passsearch.workspace import Workspace

group = typer.Typer(
    help="Write a batch script that searches on a cluster.", no_args_is_help=True, rich_markup_mode=None
)


@group.command()
def slurm(
    tune: Annotated[list[str] | None, typer.Argument(metavar="[-- OPTION...]", help="Passed on to `tune`.")] = None,
    nodes: Annotated[int, typer.Option(min=1, metavar="N", help="Nodes to ask for.")] = 1,
    gpus_per_node: Annotated[int, typer.Option(min=1, metavar="N")] = 1,
    cpus_per_node: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: whole nodes.")] = None,
    budget: options.BudgetOption = None,
    sbatch: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="For sbatch, as in --sbatch=--partition=gpu.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="F", help="Default: print it.")] = None,
) -> None:
    """Write an sbatch script that starts Ray across the allocation, with a token, and runs `tune`."""
    seconds = options.parse_seconds(budget or Settings.of(Workspace.here().root).tune.budget or "1h")
    job = SlurmJob(nodes, gpus_per_node, cpus_per_node, seconds, sbatch or (), tune or ())
    script = sbatch_script(job, Path(sys.executable), Path.cwd())
    if output is None:
        sys.stdout.write(script)
        return
    if output.exists() and not output.read_text(errors="replace").startswith(HEADING):
        raise PassSearchError(f"{output} exists, and passsearch did not write it. Name another file.")
    write_atomically(output, script.encode(errors="surrogateescape"))
    say(f"Submit it with: sbatch {output}")
