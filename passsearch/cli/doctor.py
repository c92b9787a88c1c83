from typing import Annotated

import typer

from passsearch.errors import PassSearchError
from passsearch.report.terminal import console, say, table
from passsearch.workflow.host.doctor import examine
from passsearch.workflow.host.installing import install_missing
from passsearch.workflow.host.steps import possible_steps


def run(
    install: Annotated[bool, typer.Option("--install", help="Download LLVM and nvcc if they are missing.")] = False,
) -> None:
    """Show what was found, how to mend what is missing, and which steps this host can do."""
    for line in install_missing() if install else ():
        say(line)
    findings = examine()
    rows = [(f.subject, "ok" if f.is_fine else "missing" if f.is_required else "note", f.detail) for f in findings]
    console().print(table(("what", "state", "detail"), rows))
    steps = [(s.name, "no" if s.missing else "yes", ", ".join(s.missing)) for s in possible_steps(findings)]
    say("")
    console().print(table(("step", "on this host", "missing"), steps))
    if missing := [finding.subject for finding in findings if finding.is_required and not finding.is_fine]:
        raise PassSearchError(f"missing: {', '.join(missing)}. The first table says how to mend each.")
