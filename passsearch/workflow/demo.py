"""`auto` on the bundled example, or as much of it as a host without a GPU can do."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.bundle import Bundle
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.record.application import Application
from passsearch.replay.probe import has_gpu
from passsearch.report.kernels import list_kernels
from passsearch.report.results import gather
from passsearch.report.terminal import print_kernels, print_results, say
from passsearch.search.tuner import TuneOptions
from passsearch.toolchain import DATA, find_llvm
from passsearch.workflow.auto import AutoOptions, auto, step
from passsearch.workflow.checking import missing_entries, stale_entries
from passsearch.workflow.cmake_tree import CMakeTree
from passsearch.workflow.pinning import pin
from passsearch.workspace import MANIFEST_NAME, Workspace

EXAMPLE = DATA / "example"
MEASURED = DATA / "example.h100.json"
PROGRAM = "deconvolve"
_H100_CAPABILITY = 90


def demo(folder: Path, seconds: float) -> None:
    _copy_example(folder)
    say(f"The example is in {folder}.")
    if has_gpu():
        options = AutoOptions(manifest=folder / MANIFEST_NAME, tuning=TuneOptions(seconds=seconds))
        auto(folder, Application((PROGRAM,)), options)
    else:
        _without_gpu(folder.resolve())


def _copy_example(folder: Path) -> None:
    """Files that are already there may have been edited, and stay."""
    if folder.exists() and not (folder / "passsearch.toml").exists() and (folder.is_file() or any(folder.iterdir())):
        raise PassSearchError(f"{folder} exists and is not the demo. Move it away, or run from another folder.")
    folder.mkdir(exist_ok=True)
    for file in EXAMPLE.iterdir():
        if file.is_file() and not (folder / file.name).exists():
            shutil.copyfile(file, folder / file.name)


def _without_gpu(folder: Path) -> None:
    say("This host has no GPU. Recording, tuning and verifying need one, so they are skipped.")
    find_llvm()
    workspace, path, measured = Workspace.of(folder), folder / MANIFEST_NAME, Manifest.load(MEASURED)
    plain = CMakeTree(folder, workspace, (), _H100_CAPABILITY)
    step("Building, and capturing the kernels")
    plain.build()
    inventory = Inventory(workspace)
    print_kernels(list_kernels(inventory))

    step("Taking the bundled manifest, in place of recording and tuning")
    say("These figures were measured on an NVIDIA H100 and ship with passsearch. Nothing was timed on this host.")
    print_results(gather(inventory, measured))
    if stale := stale_entries(inventory, measured, Bundle(MEASURED)):
        say(f"With this host's toolchain that manifest is stale ({stale[0]}).")
        say("The same recipes are pinned instead. They are guarded as before, but unconfirmed.")
        recipes = {entry.kernel.name: [variant.recipe for variant in entry.variants] for entry in measured.entries}
        kernels = [kernel for kernel in inventory.kernels if kernel.code.name in recipes]
        pin(inventory, path, kernels, lambda kernel, _: recipes[kernel.code.name])
    elif not path.exists() or Manifest.load(path) != measured:
        Manifest.load_or_empty(path).with_entries(measured.entries).save(path)

    step(f"Building the release with {os.path.relpath(path)}")
    release = replace(plain, manifest=path)
    release.build()
    program, manifest = Path(release.program(PROGRAM)), Manifest.load(path)
    if missing := missing_entries(manifest, program):
        raise PassSearchError(f"{missing[0]}.")
    count = sum(len(entry.variants) for entry in manifest.entries)
    say(
        f"{os.path.relpath(program)} holds {count} guarded variants beside the original kernels.",
        "bold green",
    )
    say("On a host with a GPU, `passsearch demo` also records, tunes and verifies.")
