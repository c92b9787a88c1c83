from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.record.application import Application
from passsearch.search.tuner import TuneOptions
from passsearch.workflow.auto import AutoOptions, auto
from passsearch.workflow.verify import Comparison


def run(
    command: options.CommandArgument,
    source: Annotated[Path, typer.Option("-S", metavar="DIR", help="The CMake project.")] = Path(),
    define: Annotated[list[str] | None, typer.Option("-D", metavar="VAR=X", help="A CMake definition.")] = None,
    budget: options.BudgetOption = "2m",
    kernel: options.KernelOption = None,
    rtol: options.RtolOption = 0.0,
    launcher: options.LauncherOption = "",
    compare: options.CompareOption = None,
    check: options.CheckOption = None,
    ignore: options.IgnoreOption = None,
    manifest: options.ManifestOption = None,
) -> None:
    """Build, record, tune, release and verify a CMake project. APP is a program that it builds."""
    tuning = TuneOptions(kernel, options.parse_seconds(budget), options.check_rtol(rtol))
    comparison = Comparison(compare or (), check, ignore or ())
    auto(source, Application(tuple(command), launcher), AutoOptions(define or (), manifest, tuning, comparison))
