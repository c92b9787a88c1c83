"""Runs the user's application with the recorder injected, and reads the recorder's files."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError, UsageError, warn
from passsearch.formats.document import Dim3
from passsearch.formats.recording import size_class
from passsearch.formats.results.profile import ProfileRow
from passsearch.record.settings import RecordOptions, write_settings
from passsearch.toolchain import find_recorder

_INJECTION = "CUDA_INJECTION64_PATH"


@dataclass(frozen=True)
class Application:
    command: tuple[str, ...]
    launcher: str = ""
    # Beside this process's own.
    environment: Mapping[str, str] = field(default_factory=dict)

    def argv(self) -> list[str]:
        if not self.command:
            raise UsageError("no application is named. Put it last, after `--`.")
        program, *arguments = self.command
        if not shutil.which(program):
            if not (os.path.isfile(program) and os.access(program, os.X_OK)):
                raise PassSearchError(f"{program} is not a program. Check the path, and that the build succeeded.")
            program = os.path.abspath(program)
        try:
            return [*shlex.split(self.launcher), program, *arguments]
        except ValueError as error:
            raise UsageError(f"--launcher cannot be split into words: {error}.") from error

    def run(self, folder: Path, capture_output: bool = False) -> subprocess.CompletedProcess[bytes]:
        """`folder` holds the recorder's settings, and receives its files."""
        if os.environ.get(_INJECTION):
            raise PassSearchError(f"another profiler is active: {_INJECTION} is set. Run passsearch outside it.")
        environment = {
            **os.environ,
            **self.environment,
            _INJECTION: str(find_recorder()),
            "PASSSEARCH_RECORDER_FOLDER": str(folder),
        }
        argv = self.argv()
        try:
            return subprocess.run(argv, env=environment, stdout=subprocess.PIPE if capture_output else None)
        except OSError as error:
            raise PassSearchError(f"cannot run {argv[0]}: {error.strerror}. Check the command.") from error


def events(folder: Path, kind: str) -> list[dict[str, Any]]:
    return [json.loads(path.read_bytes()) for path in sorted(folder.glob(f"{kind}.*.json"))]


def profile_rows(folder: Path) -> list[ProfileRow]:
    """The rows of all processes, added up."""
    launches: Counter[tuple[str, tuple[Dim3, int]]] = Counter()
    times: Counter[tuple[str, tuple[Dim3, int]]] = Counter()
    rows = {}
    profiles = events(folder, "profile")
    if untimed := sum(event.get("untimed", 0) for event in profiles):
        warn(
            f"launches that have no time: {untimed:,}. They had not ended when the application did, or CUPTI dropped "
            "their records, so the kernels' times are too low."
        )
    for event in profiles:
        for row in map(ProfileRow.model_validate, event["rows"]):
            key = row.symbol, size_class(row.grid, row.block)
            rows[key] = row
            launches[key] += row.launches
            times[key] += row.nanoseconds
    return [rows[key].replace(launches=launches[key], nanoseconds=times[key]) for key in sorted(rows)]


def explain_empty_profile(folder: Path, program: str) -> str:
    if failures := [event["reason"] for event in events(folder, "skip") if not event["symbol"]]:
        return f"the recorder failed: {failures[0]}."
    if not events(folder, "start"):
        return (
            f"{program} never started CUDA. Run it on a host with an NVIDIA GPU (`passsearch doctor` checks), "
            "where the workspace is visible and the launcher passes the environment on."
        )
    if not events(folder, "profile"):
        return f"{program} ended without running its exit handlers, so its launches were not counted. Let it exit."
    return f"{program} launched no kernel. Give it an input that uses the GPU."


def profile(application: Application, scratch: Path) -> tuple[subprocess.CompletedProcess[bytes], list[ProfileRow]]:
    """Times the kernels and saves nothing. `scratch` must be visible to every rank."""
    with tempfile.TemporaryDirectory(prefix=".passsearch-profile-", dir=scratch) as name:
        folder = Path(name).absolute()
        write_settings(folder, {}, RecordOptions())
        done = application.run(folder, capture_output=True)
        if not (rows := profile_rows(folder)):
            raise PassSearchError(explain_empty_profile(folder, application.command[0]))
        return done, rows
