"""The whole loop for a CMake project in build trees of its own, or for any other in place."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from passsearch.errors import PassSearchError, UsageError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.record.application import Application
from passsearch.record.session import record
from passsearch.record.settings import RecordOptions
from passsearch.replay.probe import find_gpu
from passsearch.report.live import LiveProgress
from passsearch.report.results import gather
from passsearch.report.terminal import print_results, printable, say
from passsearch.search.tuner import TuneOptions, require_folder, tune
from passsearch.toolchain import find_llvm
from passsearch.workflow.building.cmake_tree import CMakeTree
from passsearch.workflow.building.command import CommandBuild
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.verify import (
    Comparison,
    Verification,
    off_and_on,
    print_verification,
    save_verification,
    verify_all,
)
from passsearch.workspace import Workspace, find_root


@dataclass(frozen=True)
class AutoOptions:
    definitions: Sequence[str] = ()
    manifest: Path | None = None
    tuning: TuneOptions = field(default_factory=TuneOptions)
    comparison: Comparison = field(default_factory=Comparison)
    recording: RecordOptions = field(default_factory=RecordOptions)
    preset: str | None = None
    targets: Sequence[str] = ()
    # A shell command, in place of CMake.
    build: str | None = None


def step(text: str) -> None:
    say(f"\n== {text}", "bold")


def auto(source: Path, workloads: Sequence[Application], options: AutoOptions) -> Verification | None:
    """All workloads feed one search. None if nothing was faster."""
    _check_request(source, workloads, options)
    workspace = Workspace.of(find_root(source))
    path = workspace.manifest(options.manifest)
    Manifest.load_or_empty(path)
    require_folder(path)
    capability = find_gpu().capability
    plain = (
        CommandBuild(source, workspace, options.build, path)
        if options.build
        else CMakeTree(source, workspace, options.definitions, capability, None, options.preset, options.targets)
    )
    find_llvm()

    step("Building, and capturing the kernels")
    plain.build()
    recorded = [plain.workload(workload) for workload in workloads]
    for application in recorded:
        application.argv()
    for application in recorded:
        step(f"Recording {printable(shlex.join(application.command))}" if recorded[1:] else "Recording")
        record(workspace, application, options.recording)
    step("Tuning")
    with LiveProgress() as progress:
        manifest = tune(workspace, path, options.tuning, progress)
    refresh_bundle(Inventory(workspace), path, create=False)
    print_results(gather(Inventory(workspace), manifest))
    if not manifest.entries:
        say("No kernel became faster, so there is nothing to release.")
        return None

    step(f"Building the release with {os.path.relpath(path)}")
    release = replace(plain, manifest=path)
    try:
        release.build()
        step("Verifying")
        pairs = [
            (before, release.workload(workload)) if plain.makes(workload) else off_and_on(release.workload(workload))
            for workload, before in zip(workloads, recorded, strict=True)
        ]
        result = verify_all(workspace, pairs, options.comparison)
        save_verification(workspace, path, result)
        print_verification(result)
        if result.failures:
            raise PassSearchError(f"{'; '.join(result.failures)}.")
    except PassSearchError:
        if options.build:
            step("Building plainly again, so that no unverified variant stays in your build")
            plain.build()
        raise
    for workload in filter(release.makes, workloads):
        say(f"The tuned program is {os.path.relpath(release.workload(workload).command[0])}.")
    say(f"For your own builds, commit the manifest and add\n  {release.advice}")
    say("`passsearch report --html report.html`, in the project's folder, explains each win.")
    return result


def _check_request(source: Path, workloads: Sequence[Application], options: AutoOptions) -> None:
    if not workloads or not all(workload.command and Path(workload.command[0]).name for workload in workloads):
        raise UsageError("no application is named. Put it last, after `--`, or give each with --workload.")
    if options.build and (options.definitions or options.preset or options.targets):
        raise UsageError("-D, --preset and --target are for CMake. With --build, put them in its command.")
    if not (source.is_dir() if options.build else (source / "CMakeLists.txt").is_file()):
        cause = "is not a folder" if options.build else "has no CMakeLists.txt"
        raise PassSearchError(f"{source} {cause}. Name the project's folder with -S, or its build with --build.")
