"""The whole loop for a CMake project, in build trees of its own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.record.application import Application
from passsearch.record.session import record
from passsearch.record.settings import RecordOptions
from passsearch.replay.probe import find_gpu
from passsearch.report.live import LiveProgress
from passsearch.report.results import gather
from passsearch.report.terminal import print_results, say
from passsearch.search.tuner import TuneOptions, require_folder, tune
from passsearch.toolchain import find_llvm
from passsearch.workflow.bundling import refresh_bundle
from passsearch.workflow.cmake_tree import CMakeTree
from passsearch.workflow.verify import Comparison, Verification, print_verification, save_verification, verify
from passsearch.workspace import Workspace, find_root


@dataclass(frozen=True)
class AutoOptions:
    definitions: Sequence[str] = ()
    manifest: Path | None = None
    tuning: TuneOptions = field(default_factory=TuneOptions)
    comparison: Comparison = field(default_factory=Comparison)
    recording: RecordOptions = field(default_factory=RecordOptions)


def step(text: str) -> None:
    say(f"\n== {text}", "bold")


def auto(source: Path, application: Application, options: AutoOptions) -> Verification | None:
    """None if nothing was faster."""
    if not (source / "CMakeLists.txt").is_file():
        raise PassSearchError(f"{source} has no CMakeLists.txt. Name the project's folder with -S.")
    workspace = Workspace.of(find_root(source))
    path = workspace.manifest(options.manifest)
    Manifest.load_or_empty(path)
    require_folder(path)
    plain = CMakeTree(source, workspace, options.definitions, find_gpu().capability)
    find_llvm()
    name, *arguments = application.command

    step("Building, and capturing the kernels")
    plain.build()
    step("Recording")
    record(workspace, replace(application, command=(plain.program(name), *arguments)), options.recording)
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
    release.build()
    step("Verifying")
    tuned = replace(application, command=(release.program(name), *arguments))
    result = verify(workspace, plain.program(name), tuned, options.comparison)
    save_verification(workspace, path, result)
    print_verification(result)
    if result.failures:
        raise PassSearchError(f"{'; '.join(result.failures)}.")
    say(f"The tuned program is {os.path.relpath(tuned.command[0])}.\nFor your own builds, commit the manifest and add")
    say(f'  "-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc;--manifest={path}"')
    say("`passsearch report --html report.html`, in the project's folder, explains each win.")
    return result
