from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.cli.tuning import configured
from passsearch.formats.project.settings import Settings
from passsearch.record.application import Application
from passsearch.record.settings import RecordOptions
from passsearch.search.tuner import TuneOptions
from passsearch.workflow.auto import AutoOptions, auto
from passsearch.workspace import find_root


def run(
    command: options.CommandArgument,
    source: Annotated[Path, typer.Option("-S", metavar="DIR", help="The CMake project.")] = Path(),
    define: Annotated[list[str] | None, typer.Option("-D", metavar="VAR=X", help="A CMake definition.")] = None,
    budget: options.BudgetOption = None,
    kernel: options.KernelOption = None,
    rtol: options.RtolOption = None,
    min_share: options.MinShareOption = None,
    launcher: options.LauncherOption = "",
    compare: options.CompareOption = None,
    check: options.CheckOption = None,
    ignore: options.IgnoreOption = None,
    manifest: options.ManifestOption = None,
) -> None:
    """Build, record, tune, release and verify a CMake project. APP is a program that it builds."""
    settings = Settings.of(find_root(source))
    chosen = configured.tuning(settings.tune, kernel, budget, rtol, min_share)
    seconds = options.parse_seconds(chosen.budget or "2m")
    tuning = TuneOptions(kernel=chosen.kernel, seconds=seconds, rtol=chosen.rtol, min_share=chosen.min_share)
    comparison = configured.comparison(settings.verify, compare, check, ignore)
    # The file's filter for recording must not hide a kernel that the command line asks for.
    recording = RecordOptions(settings.record.kernel if kernel is None else None)
    auto(
        source,
        Application(tuple(command), launcher),
        AutoOptions(define or (), manifest, tuning, comparison, recording),
    )
