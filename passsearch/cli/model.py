from pathlib import Path
from typing import Annotated

import typer

from passsearch.errors import UsageError
from passsearch.formats.inventory import Inventory
from passsearch.model import training
from passsearch.model.forest import own_model
from passsearch.model.training_set import SHIPPED_TRIALS, TrainingSet
from passsearch.report.terminal import printable, say
from passsearch.workflow.retraining import joined, own_trials
from passsearch.workspace import Workspace

group = typer.Typer(help="The model that ranks candidates.", no_args_is_help=True, rich_markup_mode=None)


@group.command()
def train(
    sets: Annotated[
        list[Path] | None, typer.Argument(metavar="[SET...]", help="Saved training sets, in place of the workspace.")
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The GPU that timed the trials. Default: the recordings'.")
    ] = None,
    save_trials: Annotated[Path | None, typer.Option(metavar="F", help="Also write the training set.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="F", help="Default: where tune looks.")
    ] = None,
) -> None:
    """Train the model on this workspace's trials, and on those that ship if they are from the same GPU."""
    workspace = Workspace.here()
    training.require_scikit_learn()
    given = list(map(TrainingSet.load, sets)) if sets else [own_trials(Inventory(workspace), gpu)]
    if len(gpus := sorted({found.gpu for found in given})) > 1:
        raise UsageError(f"a model is for one kind of GPU, and these sets are from {' and '.join(gpus)}.")
    if save_trials:
        joined(given).save(save_trials)
    whole, path = joined([*given, TrainingSet.load(SHIPPED_TRIALS)]), output or own_model(workspace)
    if not output:
        workspace.create()
    training.train(whole.gpu, whole.tables).save(path)
    count = sum(len(table.microseconds) for table in whole.tables)
    say(printable(f"{path} is trained on {count:,} candidates in {len(whole.tables)} tables, for the {whole.gpu}."))
