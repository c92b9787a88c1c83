"""Runs a build tool quietly, and shows what matters of its output."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.workspace import ROOT_VARIABLE, Workspace

_SHOWN_LINES = 30


def find_program(name: str) -> str:
    """One of ours or of our dependencies, which lie beside the interpreter even if that is not on PATH."""
    folders = (Path(sys.argv[0]).parent, Path(sys.executable).parent)
    program = shutil.which(name, path=os.pathsep.join(map(str, folders))) or shutil.which(name)
    if not program:
        raise PassSearchError(f"{name} was not found. Install passsearch with pip, and put its bin folder on PATH.")
    return os.path.abspath(program)


def wrapper_variables(workspace: Workspace) -> dict[str, str]:
    """They make the wrapper capture into this workspace, whatever the caller has set."""
    return {"PASSSEARCH_MANIFEST": "", "PASSSEARCH_DIR": str(workspace.path), ROOT_VARIABLE: str(workspace.root)}


def run_logged(
    tool: str, command: Sequence[str], variables: Mapping[str, str], log: Path, folder: Path | None = None
) -> None:
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    log.write_text(done.stdout)
    lines = done.stdout.splitlines()
    if done.returncode:
        tail = "\n".join(lines[-_SHOWN_LINES:])
        raise PassSearchError(f"{tool} failed; mend what it reports (all of it is in {log}):\n{tail}")
    for line in (line for line in lines if line.lstrip().startswith("passsearch:")):
        print(line, file=sys.stderr)
