import json
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import PassSearchError
from passsearch.project import Project
from passsearch.workflow.verify import print_verification


def run(
    command: options.CommandArgument,
    plain: Annotated[
        str | None,
        typer.Option(metavar="APP", help="The plain build; it gets the same arguments. Default: variants turned off."),
    ] = None,
    compare: options.CompareOption = None,
    check: options.CheckOption = None,
    ignore: options.IgnoreOption = None,
    launcher: options.LauncherOption = "",
    repeat: options.RepeatOption = 1,
    min_speedup: options.MinSpeedupOption = None,
    as_json: options.JsonOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Run a release with and without its variants, and compare the results and the times."""
    result = Project(manifest=manifest).verify(
        command,
        plain=plain,
        launcher=launcher,
        compare=compare,
        check=check,
        ignore=ignore,
        repeat=repeat,
        min_speedup=min_speedup,
    )
    if as_json:
        print(json.dumps(result.fields(), indent=2))
    else:
        print_verification(result)
    if result.failures:
        raise PassSearchError(f"{'; '.join(result.failures)}.")
