import json
from pathlib import Path
from typing import Annotated

import typer

from passsearch.cli import options
from passsearch.project import Project
from passsearch.report.terminal import print_results, say


def run(
    html: Annotated[Path | None, typer.Option(metavar="F", help="Write a page that works offline.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="F", help="Write every trial as CSV.")] = None,
    as_json: options.JsonOption = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Show each kernel's variants, their evidence, and why other kernels have none."""
    results = Project(manifest=manifest).report(html=html, csv=csv)
    written = [f"Wrote {html}."] * bool(html) + [f"Wrote {results.exported_trials:,} trials to {csv}."] * bool(csv)
    if as_json:
        print(json.dumps(results.fields(), indent=2))
    elif written:
        say("\n".join(written))
    else:
        print_results(results)
