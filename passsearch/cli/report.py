import json
from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.errors import PassSearchError, UsageError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.report.html.page import write_page
from passsearch.report.results import gather
from passsearch.report.terminal import print_results, say
from passsearch.report.trials_csv import write_trials
from passsearch.workspace import Workspace


def run(
    html: Annotated[Path | None, typer.Option(metavar="F", help="Write a page that works offline.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="F", help="Write every trial as CSV.")] = None,
    as_json: options.JsonOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Show each kernel's variants, their evidence, and why other kernels have none."""
    workspace = Workspace.here()
    path = workspace.manifest(manifest)
    files = [file.resolve() for file in (html, csv, path) if file]
    if len(set(files)) < len(files):
        raise UsageError("--html, --csv and the manifest must be different files.")
    inventory, loaded = Inventory(workspace), Manifest.load(path) if manifest else Manifest.load_or_empty(path)
    results = gather(inventory, loaded)
    if not results.kernels and not path.exists() and not (csv and any(workspace.trials.glob("*.jsonl"))):
        raise PassSearchError(
            f"there is nothing to report: no recording, and no {path}. Run `passsearch record` and `tune`."
        )
    written = []
    if html:
        write_page(inventory, results, path, html)
        written.append(f"Wrote {html}.")
    if csv:
        written.append(f"Wrote {write_trials(inventory, loaded, csv):,} trials to {csv}.")
    if as_json:
        print(json.dumps(results.fields(), indent=2))
    elif written:
        say("\n".join(written))
    else:
        print_results(results)
