from typing import Annotated

import typer

from passsearch.errors import PassSearchError
from passsearch.report.terminal import console, say, table
from passsearch.workflow.doctor import examine
from passsearch.workflow.installing import install_missing


def run(
    install: Annotated[bool, typer.Option("--install", help="Download LLVM and nvcc if they are missing.")] = False,
) -> None:
    """Show what was found, what is missing, and how to mend it."""
    for line in install_missing() if install else ():
        say(line)
    findings = examine()
    rows = [(f.subject, "ok" if f.is_fine else "missing" if f.is_required else "note", f.detail) for f in findings]
    console().print(table(("what", "state", "detail"), rows))
    if missing := [finding.subject for finding in findings if finding.is_required and not finding.is_fine]:
        raise PassSearchError(f"missing: {', '.join(missing)}. The table says how to mend each.")
