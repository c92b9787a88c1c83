import os
from pathlib import Path
from typing import Annotated

import typer

from passsearch.formats.manifest import Manifest
from passsearch.report.terminal import printable, say
from passsearch.workflow.upkeep.difference import describe_difference


def run(
    old: Annotated[Path, typer.Argument(metavar="OLD")], new: Annotated[Path, typer.Argument(metavar="NEW")]
) -> None:
    """Say in words what changed between two manifests."""
    # That is how git names the side on which a file does not exist.
    before, after = (Manifest() if path == Path(os.devnull) else Manifest.load(path) for path in (old, new))
    say(printable("\n".join(describe_difference(before, after))) or "The manifests have the same entries.")
