"""Runs the plain and the release build, and compares their results and their kernels' times."""

import contextlib
import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError, UsageError, warn
from passsearch.formats.manifest import Manifest
from passsearch.formats.project.patterns import compile_pattern
from passsearch.formats.results.profile import ProfileRow
from passsearch.formats.results.verification import VerifiedKernel, VerifiedRun, manifest_digest
from passsearch.nvidia.names import VARIANT_MARK, original_symbol, stable_name
from passsearch.record.application import Application, profile
from passsearch.replay.probe import find_gpu
from passsearch.report.terminal import console, percent, say, short_name, table
from passsearch.workspace import Workspace

_SHOWN_KERNELS = 15


@dataclass(frozen=True)
class Comparison:
    files: Sequence[Path] = ()
    check: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for pattern in self.ignore:
            try:
                compile_pattern(pattern)
            except ValueError as error:
                raise UsageError(f"--ignore {error}.") from error


@dataclass
class KernelTimes:
    plain_us: float = 0.0
    release_us: float = 0.0
    launches: int = 0
    variant_launches: int = 0


@dataclass
class Verification:
    kernels: dict[str, KernelTimes] = field(default_factory=lambda: defaultdict(KernelTimes))
    failures: list[str] = field(default_factory=list)
    # The recipe keys of the variants that ran.
    recipes: set[str] = field(default_factory=set)

    @property
    def speedup(self) -> float:
        times = self.kernels.values()
        return sum(kernel.plain_us for kernel in times) / (sum(kernel.release_us for kernel in times) or 1.0)

    def fields(self) -> dict[str, Any]:
        kernels = [{"name": name, **vars(times)} for name, times in self.kernels.items()]
        return {"speedup": self.speedup, "failures": self.failures, "kernels": kernels}


@dataclass(frozen=True)
class _Run:
    status: int
    lines: list[str]
    files: list[str | None]
    check_status: int
    rows: list[ProfileRow]


def verify(workspace: Workspace, plain: str, release: Application, comparison: Comparison) -> Verification:
    """The plain program gets the release program's arguments."""
    applications = Application((plain, *release.command[1:]), release.launcher), release
    for application in applications:
        application.argv()
    # Ranks on other hosts cannot see this host's temporary folder.
    shared = workspace.path if workspace.path.is_dir() else Path.cwd()
    scratch = shared if release.launcher else Path(tempfile.gettempdir())
    before, after = (_run(application, comparison, scratch) for application in applications)
    result = Verification(failures=_differences(before, after, comparison))
    for row in before.rows:
        result.kernels[stable_name(original_symbol(row.symbol))].plain_us += row.nanoseconds / 1000
    for row in after.rows:
        times = result.kernels[stable_name(original_symbol(row.symbol))]
        times.release_us += row.nanoseconds / 1000
        times.launches += row.launches
        if VARIANT_MARK in row.symbol:
            times.variant_launches += row.launches
            result.recipes.add(row.symbol.rpartition("_")[2])
    if not any(times.variant_launches for times in result.kernels.values()):
        result.failures.append(
            f"no variant ran. `passsearch check {release.command[0]}` tells whether it holds any; "
            "if it does, their guards turned these launches down, or PASSSEARCH_DISABLE is set"
        )
    return result


def save_verification(workspace: Workspace, manifest_path: Path, result: Verification) -> None:
    """Keeps the times for the report, if there is a workspace. Failing to is no reason to fail `verify`."""
    if not (workspace.path.is_dir() and manifest_path.exists()):
        return
    gpu, arch = "", None
    with contextlib.suppress(PassSearchError):
        gpu, capability = find_gpu()
        arch = f"sm_{capability}"
    try:
        run = VerifiedRun(
            manifest=manifest_digest(Manifest.load(manifest_path)),
            arch=arch,
            gpu=gpu,
            passed=not result.failures,
            recipes=tuple(sorted(result.recipes)),
            kernels=tuple(VerifiedKernel(name=name, **vars(times)) for name, times in result.kernels.items()),
        )
        workspace.verifications.mkdir(mode=0o700, exist_ok=True)
        run.save(run.path_in(workspace))
    except (PassSearchError, OSError) as error:
        warn(f"the report will not have these times: {error}")


def _stamp(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.is_file() else None


def _run(application: Application, comparison: Comparison, scratch: Path) -> _Run:
    stamps = [_stamp(file) for file in comparison.files]
    done, rows = profile(application, scratch)
    text = done.stdout.decode(errors="backslashreplace").replace(application.command[0], "PROGRAM")
    lines = [line for line in text.split("\n") if not any(re.search(pattern, line) for pattern in comparison.ignore)]
    files: list[str | None] = []
    for file, stamp in zip(comparison.files, stamps, strict=True):
        # A file left by an earlier run would always compare equal.
        if _stamp(file) in (None, stamp):
            files.append(None)
            continue
        with file.open("rb") as contents:
            files.append(file_digest(contents, "sha256").hexdigest())
    check_status = subprocess.run(comparison.check, shell=True, input=done.stdout).returncode if comparison.check else 0
    return _Run(done.returncode, lines, files, check_status, rows)


def _differences(plain: _Run, release: _Run, comparison: Comparison) -> list[str]:
    failures = []
    for name, run in (("plain", plain), ("release", release)):
        if run.status:
            failures.append(f"the {name} build exited with status {run.status}")
        if run.check_status:
            failures.append(f"the check command failed after the {name} build, with status {run.check_status}")
        unwritten = (file for file, found in zip(comparison.files, run.files, strict=True) if found is None)
        failures += [f"the {name} build did not write {file}" for file in unwritten]
    for file, first, second in zip(comparison.files, plain.files, release.files, strict=True):
        if first and second and first != second:
            failures.append(f"{file} differs between the two builds")
    # With a check of the user's own, output that varies from run to run need not be masked.
    if not comparison.check:
        pairs = itertools.zip_longest(plain.lines, release.lines, fillvalue="(nothing)")
        if differing := next((pair for pair in pairs if pair[0] != pair[1]), None):
            failures.append(
                f"the output differs: plain has {differing[0][:200]!r}, release has {differing[1][:200]!r}. "
                "If that line holds a timing, mask it with --ignore"
            )
    return failures


def print_verification(result: Verification) -> None:
    ranked = sorted(result.kernels.items(), key=lambda item: -item[1].plain_us)
    rows = [
        (
            short_name(name),
            f"{times.plain_us:,.1f}",
            f"{times.release_us:,.1f}",
            f"{times.plain_us / times.release_us:.2f}x" if times.release_us else "",
            percent(times.variant_launches / times.launches if times.launches else None),
        )
        for place, (name, times) in enumerate(ranked)
        if place < _SHOWN_KERNELS or times.variant_launches
    ]
    console().print(table(("kernel", ">plain us", ">release us", ">speed-up", ">took a variant"), rows))
    if not result.failures:
        say(
            f"Results match. Total kernel time: {result.speedup:.2f}x the speed of the plain build.",
            "bold green",
        )
