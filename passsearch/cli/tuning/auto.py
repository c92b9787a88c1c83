import shlex
from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import UsageError
from passsearch.formats.project.settings import Settings
from passsearch.record.application import Application
from passsearch.record.settings import RecordOptions
from passsearch.workflow import configured
from passsearch.workflow.auto import AutoOptions, auto
from passsearch.workspace import find_root


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- APP [ARG]...", help="A program that is built, or any other.")
    ] = None,
    source: Annotated[Path, typer.Option("-S", metavar="DIR", help="The project's folder.")] = Path(),
    define: Annotated[list[str] | None, typer.Option("-D", metavar="VAR=X", help="A CMake definition.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="A CMake configure preset.")] = None,
    target: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A CMake target. Default: all.")] = None,
    build: Annotated[
        str | None, typer.Option(metavar="CMD", help="A shell command that builds, in place of CMake.")
    ] = None,
    workload: Annotated[
        list[str] | None, typer.Option(metavar="CMD", help="A further application to tune for.")
    ] = None,
    budget: options.BudgetOption = None,
    kernel: options.KernelOption = None,
    rtol: options.RtolOption = None,
    min_share: options.MinShareOption = None,
    launcher: options.LauncherOption = "",
    compare: options.CompareOption = None,
    check: options.CheckOption = None,
    ignore: options.IgnoreOption = None,
    repeat: options.RepeatOption = 1,
    min_speedup: options.MinSpeedupOption = None,
    manifest: options.ManifestOption = None,
) -> None:
    """Build, record, tune, release and verify a project."""
    settings = Settings.of(find_root(source))
    try:
        commands = [command] * bool(command) + list(map(shlex.split, workload or ()))
    except ValueError as error:
        raise UsageError(f"--workload cannot be split into words: {error}.") from error
    chosen = AutoOptions(
        definitions=define or (),
        manifest=manifest,
        tuning=configured.tuning(settings.tune, kernel, budget, rtol, min_share, "2m"),
        comparison=configured.comparison(settings.verify, compare, check, ignore, repeat, min_speedup),
        # The file's filter for recording must not hide a kernel that the command line asks for.
        recording=RecordOptions(settings.record.kernel if kernel is None else None),
        preset=preset,
        targets=target or (),
        build=build,
    )
    auto(source, [Application(tuple(words or ()), launcher) for words in commands], chosen)
