"""`auto` on the bundled example, or with no GPU a prediction from its bundled recording."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.inventory import Inventory, bare_name
from passsearch.formats.manifest import Manifest
from passsearch.record.application import Application
from passsearch.record.archive import unpack
from passsearch.replay.probe import has_gpu
from passsearch.report.kernels import list_kernels
from passsearch.report.live import LiveProgress
from passsearch.report.results import gather
from passsearch.report.terminal import print_kernels, print_results, say
from passsearch.search.tuner import TuneOptions, tune
from passsearch.toolchain import DATA, find_llvm
from passsearch.workflow.auto import AutoOptions, auto, step
from passsearch.workflow.building.cmake_tree import CMakeTree
from passsearch.workflow.checking import missing_entries
from passsearch.workspace import MANIFEST_NAME, Workspace

EXAMPLE = DATA / "example"
MEASURED = DATA / "example.h100.json"
RECORDED = DATA / "example.h100.zip"
PROGRAM = "deconvolve"
_H100_CAPABILITY = 90
_PREDICTED = "PASSSEARCH_PREDICTED"


def demo(folder: Path, seconds: float) -> None:
    _copy_example(folder)
    say(f"The example is in {folder}.")
    workspace = Workspace.of(folder.resolve())
    is_foreign = any(not (folder / capture.unit).exists() for capture in Inventory(workspace).captures)
    if is_foreign and "PASSSEARCH_DIR" in os.environ:
        del os.environ["PASSSEARCH_DIR"]
        say(f"{workspace.path} is another project's workspace, so the demo uses one of its own.")
    if has_gpu():
        options = AutoOptions(manifest=folder / MANIFEST_NAME, tuning=TuneOptions(seconds=seconds))
        auto(folder, [Application((PROGRAM,))], options)
    else:
        _without_gpu(folder.resolve(), seconds)


def _copy_example(folder: Path) -> None:
    """Files that are already there may have been edited, and stay."""
    if folder.exists() and not (folder / "passsearch.toml").exists() and (folder.is_file() or any(folder.iterdir())):
        raise PassSearchError(f"{folder} exists and is not the demo. Move it away, or run from another folder.")
    folder.mkdir(exist_ok=True)
    for file in EXAMPLE.iterdir():
        if file.is_file() and not (folder / file.name).exists():
            shutil.copyfile(file, folder / file.name)


def _without_gpu(folder: Path, seconds: float) -> None:
    say("This host has no GPU, so the example is tuned on a bundled recording, and is built but not run.")
    find_llvm()
    workspace, path = Workspace.of(folder), folder / MANIFEST_NAME
    plain = CMakeTree(folder, workspace, (), _H100_CAPABILITY)
    step("Building, and capturing the kernels")
    plain.build()

    step("Taking the bundled recording")
    unpack(RECORDED, Inventory(workspace))
    say("It was made on an NVIDIA H100. The shares of GPU time were measured there.")
    print_kernels(list_kernels(Inventory(workspace)))

    step("Tuning")
    with LiveProgress() as progress:
        manifest = tune(workspace, path, TuneOptions(seconds=seconds), progress)
    print_results(gather(Inventory(workspace), manifest))
    if not manifest.entries:
        say("No gain is predicted, so there is nothing to release.")
        return
    measured = (
        f"{bare_name(e.kernel.name)} {e.variants[0].evidence.speedup:.1f}x" for e in Manifest.load(MEASURED).entries
    )
    say(f"For comparison, measured on an NVIDIA H100 after a search there: {', '.join(measured)}.")

    step(f"Building the release with {os.path.relpath(path)} and PASSSEARCH_PREDICTED=1")
    release = replace(plain, manifest=path)
    with _predictions_wanted():
        release.build()
        program = Path(release.program(PROGRAM))
        if missing := missing_entries(manifest, [program]):
            raise PassSearchError(f"{missing[0].message}.")
    count = sum(len(entry.variants) for entry in manifest.entries)
    say(f"{os.path.relpath(program)} holds {count} guarded variants beside the original kernels.", "bold green")
    say("On a host with a GPU, `passsearch demo` records, times and verifies instead.")


@contextlib.contextmanager
def _predictions_wanted() -> Iterator[None]:
    before = os.environ.get(_PREDICTED, "")
    os.environ[_PREDICTED] = "1"
    try:
        yield
    finally:
        os.environ[_PREDICTED] = before
