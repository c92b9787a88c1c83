"""`passsearch record`: one run of the application, from settings to saved recordings."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import capability
from passsearch.formats.inventory import Inventory
from passsearch.formats.results.profile import Profile
from passsearch.record.application import Application, events, explain_empty_profile
from passsearch.record.cleaning import drop_unused_memory
from passsearch.record.intake import Intake
from passsearch.record.parts import answering
from passsearch.record.promises import promises_of, warn_of_lost_launches
from passsearch.record.settings import RecordOptions, choose_kernels, write_settings
from passsearch.workspace import Workspace

_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")


def record(workspace: Workspace, application: Application, options: RecordOptions) -> Profile:
    """Launches that were saved are kept even if the application then fails or is interrupted."""
    application.argv()
    inventory = Inventory(workspace)
    wanted, skips = choose_kernels(inventory, options.kernel)
    # So that a fault in the settings shows before the run.
    promises_of(inventory)
    workspace.create()
    folder = Path(tempfile.mkdtemp(dir=workspace.incoming))
    try:
        with _locked(folder):
            write_settings(folder, wanted, options)
            try:
                with answering(inventory, folder):
                    status: int | None = application.run(folder).returncode
            except KeyboardInterrupt:
                status = None
            with _locked(workspace.path):
                intake = Intake(Inventory(workspace), folder)
                profile = intake.profile(application.command, skips)
                if profile.rows:
                    profile.save(workspace.profiles / f"{_run_name(application, profile.gpu)}.json")
                intake.keep_best(Inventory(workspace).profiles, options.launches)
                (folder / "settings").unlink(missing_ok=True)
                _take_in_abandoned_runs(workspace, options.launches)
                drop_unused_memory(workspace)
        if status is None:
            raise KeyboardInterrupt
        _check(Inventory(workspace), profile, folder, application, status)
        warn_of_lost_launches(Inventory(workspace), profile)
        return profile
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _run_name(application: Application, gpu: str) -> str:
    """Running a command again on one kind of GPU replaces its profile. Ranks that each run `record` have one each."""
    rank = next((os.environ[name] for name in _RANK_VARIABLES if name in os.environ), "")
    return digest(repr((application.command, application.launcher, rank, gpu)), 12)


def _take_in_abandoned_runs(workspace: Workspace, count: int) -> None:
    """A `record` that was killed leaves its folder, with its settings and a free lock."""
    for folder in (settings.parent for settings in workspace.incoming.glob("*/settings")):
        with contextlib.suppress(OSError), (folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            inventory = Inventory(workspace)
            Intake(inventory, folder).keep_best(inventory.profiles, count)
            shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        # Some cluster file systems have no locks; every write is atomic regardless.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _check(inventory: Inventory, profile: Profile, folder: Path, application: Application, status: int) -> None:
    program = application.command[0]
    ending = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
    if status and events(folder, "launch"):
        raise PassSearchError(f"{program} {ending}. The launches saved until then are kept; mend it and record again.")
    if not profile.rows:
        raise PassSearchError((f"{program} {ending}; " if status else "") + explain_empty_profile(folder, program))
    if any(row.kernel in inventory.recordings for row in profile.rows):
        return
    captured = {capability(capture.arch) for capture in inventory.captures if capture.arch and capture.cubin}
    for found in (event["capability"] for event in events(folder, "gpu")):
        if found not in captured:
            raise PassSearchError(
                f"the build has no machine code for this GPU, which is sm_{found}. "
                f"Rebuild with -DCMAKE_CUDA_ARCHITECTURES={found}, or nvcc -arch=sm_{found}."
            )
    if profile.skips:
        raise PassSearchError(
            f"no launch was saved: {'; '.join(dict.fromkeys(skip.reason for skip in profile.skips))}."
        )
    raise PassSearchError(
        f"{program} launched no captured kernel that was asked for. See `passsearch kernels`, check --kernel and "
        "--ranks, and build this program through the wrapper (with --clean-first if it was built before)."
    )
