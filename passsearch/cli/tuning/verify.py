import json
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.cli.tuning import configured
from passsearch.errors import PassSearchError
from passsearch.formats.project.settings import Settings
from passsearch.record.application import Application
from passsearch.workflow.verify import print_verification, save_verification, verify
from passsearch.workspace import Workspace


def run(
    command: options.CommandArgument,
    plain: Annotated[str, typer.Option(metavar="APP", help="The plain build. It gets the same arguments.")],
    compare: options.CompareOption = None,
    check: options.CheckOption = None,
    ignore: options.IgnoreOption = None,
    launcher: options.LauncherOption = "",
    as_json: options.JsonOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Run the plain and the release build, and compare their results and kernel times."""
    workspace = Workspace.here()
    comparison = configured.comparison(Settings.of(workspace.root).verify, compare, check, ignore)
    result = verify(workspace, plain, Application(tuple(command), launcher), comparison)
    save_verification(workspace, workspace.manifest(manifest), result)
    if as_json:
        print(json.dumps(result.fields(), indent=2))
    else:
        print_verification(result)
    if result.failures:
        raise PassSearchError(f"{'; '.join(result.failures)}.")
