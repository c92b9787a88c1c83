"""Runs the plain and the release build, and compares their results and their kernels' times."""

import contextlib
import itertools
import math
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import file_digest
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError, UsageError, warn
from passsearch.evaluate.statistics import ratio_interval
from passsearch.formats.manifest import Manifest
from passsearch.formats.project.patterns import compile_pattern
from passsearch.formats.results.profile import ProfileRow
from passsearch.formats.results.verification import VerifiedKernel, VerifiedRun, manifest_digest
from passsearch.guard.log import LOG_VARIABLE, Refusals, read_refusals
from passsearch.guard.reasons import Reason
from passsearch.nvidia.names import VARIANT_MARK, original_symbol, stable_name
from passsearch.record.application import Application, profile
from passsearch.replay.probe import find_gpu
from passsearch.report.terminal import console, percent, say, short_name, table
from passsearch.workspace import Workspace

_SHOWN_KERNELS = 15
_DISABLE = "PASSSEARCH_DISABLE"

# A workload without the variants, and with them.
Pair = tuple[Application, Application]


@dataclass(frozen=True)
class Comparison:
    files: Sequence[Path] = ()
    check: str | None = None
    ignore: Sequence[str] = ()
    repeat: int = 1
    min_speedup: float | None = None

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise UsageError(f"--repeat {self.repeat} is less than one run.")
        if self.min_speedup is not None and not 0 < self.min_speedup < math.inf:
            raise UsageError(f"--min-speedup {self.min_speedup} is not a ratio above 0. Write it as in 1.05.")
        for pattern in self.ignore:
            try:
                compile_pattern(pattern)
            except ValueError as error:
                raise UsageError(f"--ignore {error}.") from error


@dataclass
class KernelTimes:
    """Times are the mean of the rounds. Launches are those of the first."""

    plain_us: float = 0.0
    release_us: float = 0.0
    launches: int = 0
    variant_launches: int = 0
    # Of a kernel with variants: the launches that ran the original, by the reason.
    refusals: dict[str, int] = field(default_factory=dict)


@dataclass
class Timing:
    """Seconds for each round."""

    plain: list[float] = field(default_factory=list)
    release: list[float] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        return [(plain or 1e-9) / (release or 1e-9) for plain, release in zip(self.plain, self.release, strict=True)]

    @property
    def speedup(self) -> float:
        return round(statistics.geometric_mean(self.ratios), 6)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the speed-up, from two rounds on."""
        return ratio_interval(self.ratios) if len(self.plain) > 1 else None

    def __str__(self) -> str:
        spread = " (95% interval {:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return f"{self.speedup:.2f}x the speed of the plain build{spread}"


@dataclass
class Verification:
    kernels: dict[str, KernelTimes] = field(default_factory=lambda: defaultdict(KernelTimes))
    failures: list[str] = field(default_factory=list)
    # The recipe keys of the variants that ran.
    recipes: set[str] = field(default_factory=set)
    kernel_time: Timing = field(default_factory=Timing)
    wall_time: Timing = field(default_factory=Timing)

    @property
    def speedup(self) -> float:
        return self.kernel_time.speedup

    def fields(self) -> dict[str, Any]:
        wall = self.wall_time
        return {
            "speedup": self.speedup,
            "interval": self.kernel_time.interval,
            "rounds": len(wall.plain),
            "wall": {
                "speedup": wall.speedup,
                "interval": wall.interval,
                "plain_s": wall.plain,
                "release_s": wall.release,
            },
            "failures": self.failures,
            "kernels": [{"name": name, **vars(times)} for name, times in self.kernels.items()],
        }


@dataclass(frozen=True)
class _Run:
    status: int
    lines: list[str]
    files: list[str | None]
    check_status: int
    rows: list[ProfileRow]
    seconds: float
    refusals: Refusals


def verify(workspace: Workspace, plain: str | None, release: Application, comparison: Comparison) -> Verification:
    """The plain program gets the release program's arguments."""
    pair = (replace(release, command=(plain, *release.command[1:])), release) if plain else off_and_on(release)
    return verify_all(workspace, [pair], comparison)


def off_and_on(application: Application) -> Pair:
    off, on = (replace(application, environment={**application.environment, _DISABLE: value}) for value in "10")
    return off, on


def verify_all(workspace: Workspace, pairs: Sequence[Pair], comparison: Comparison) -> Verification:
    """A round runs every workload both ways. It stops after a round with a mismatch."""
    for application in itertools.chain(*pairs):
        application.argv()
    # Ranks on other hosts cannot see this host's temporary folder.
    shared = workspace.path if workspace.path.is_dir() else Path.cwd()
    scratch = shared if pairs[0][1].launcher else Path(tempfile.gettempdir())
    rounds: list[list[tuple[_Run, _Run]]] = []
    failures: list[str] = []
    while len(rounds) < comparison.repeat and not failures:
        # The order flips each round, so that neither side always meets a warm machine.
        order = -1 if len(rounds) % 2 else 1
        rounds.append([])
        for pair in pairs:
            before, after = [_run(application, comparison, scratch) for application in pair[::order]][::order]
            rounds[-1].append((before, after))
            found = _differences(before, after, comparison)
            if _DISABLE in pair[0].environment and any(VARIANT_MARK in row.symbol for row in before.rows):
                found.append(f"variants ran in the plain run too, so {_DISABLE} does not reach the application")
            failures += [f"{shlex.join(pair[1].command)}: {failure}" for failure in found] if pairs[1:] else found
    result = _added_up(rounds)
    result.failures = failures
    if not result.recipes:
        failures.append(
            "no variant ran. `passsearch check BINARY` tells whether the release holds any; "
            f"if it does, their guards turned these launches down, or {_DISABLE} is set"
        )
    least = (result.kernel_time.interval or [result.speedup])[0]
    if not failures and comparison.min_speedup and least < comparison.min_speedup:
        failures.append(f"the kernels ran at {result.kernel_time}, short of --min-speedup {comparison.min_speedup:g}")
    return result


def _added_up(rounds: Sequence[Sequence[tuple[_Run, _Run]]]) -> Verification:
    result = Verification()
    for number, runs in enumerate(rounds):
        plain, release = ([row for pair in runs for row in pair[side].rows] for side in (0, 1))
        result.kernel_time.plain.append(sum(row.nanoseconds for row in plain) / 1e9)
        result.kernel_time.release.append(sum(row.nanoseconds for row in release) / 1e9)
        result.wall_time.plain.append(sum(before.seconds for before, _ in runs))
        result.wall_time.release.append(sum(after.seconds for _, after in runs))
        for row in plain:
            result.kernels[stable_name(original_symbol(row.symbol))].plain_us += row.nanoseconds / 1000 / len(rounds)
        for row in release:
            times, launches = result.kernels[stable_name(original_symbol(row.symbol))], 0 if number else row.launches
            times.release_us += row.nanoseconds / 1000 / len(rounds)
            times.launches += launches
            if VARIANT_MARK in row.symbol:
                times.variant_launches += launches
                result.recipes.add(row.symbol.rpartition("_")[2])
    for name, times in result.kernels.items():
        if logs := [release.refusals[name] for _, release in rounds[0] if name in release.refusals]:
            reasons = sum(logs, Counter[str]())
            reasons[Reason.UNSEEN] = times.launches - times.variant_launches - reasons.total()
            times.refusals = {str(reason): count for reason, count in reasons.most_common() if count > 0}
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
    with tempfile.NamedTemporaryFile(prefix=".passsearch-log-", dir=scratch.absolute()) as log:
        logging = replace(application, environment={**application.environment, LOG_VARIABLE: log.name})
        started = time.monotonic()
        done, rows = profile(logging, scratch)
        seconds, refusals = time.monotonic() - started, read_refusals(Path(log.name))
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
    return _Run(done.returncode, lines, files, check_status, rows, seconds, refusals)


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
    for name, times in ranked:
        for reason, count in times.refusals.items():
            say(f"{short_name(name)}: {count:,} of {times.launches:,} launches ran the original, since {reason}.")
    if not result.failures:
        say(f"Results match. Total kernel time: {result.kernel_time}.", "bold green")
    plain, release = map(statistics.mean, (result.wall_time.plain, result.wall_time.release))
    say(f"Wall time, under the profiler: {plain:,.2f} s plain and {release:,.2f} s released, {result.wall_time}.")
