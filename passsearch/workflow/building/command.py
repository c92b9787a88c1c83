"""A build that the user's own command makes in place, with any build system."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from passsearch.errors import PassSearchError, warn
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.record.application import Application
from passsearch.toolchain import INSTALLED, find_toolkit
from passsearch.workflow.building.running import find_program, run_logged, wrapper_variables
from passsearch.workspace import IN_BUILD_TREE, Workspace


@dataclass(frozen=True)
class CommandBuild:
    source: Path
    workspace: Workspace
    command: str
    # Of an earlier run, or of this one. Its kernels' files are the ones whose objects depend on the kind of build.
    entries: Path
    manifest: Path | None = None

    @property
    def advice(self) -> str:
        return f"PASSSEARCH_MANIFEST={shlex.quote(str(self.manifest))}, with the wrapper as in docs/builds.md"

    def build(self) -> None:
        self.workspace.create()
        self.workspace.builds.mkdir(exist_ok=True)
        # Build tools do not see a variable change, and would find nothing to do. They all see a newer source.
        for source in set(self._sources_to_rebuild()):
            try:
                os.utime(source)
            except OSError as error:
                warn(f"{source} may not be built again, since its time cannot be set: {error.strerror}.")
        log = self.workspace.builds / f"{'release' if self.manifest else 'plain'}.log"
        run_logged("The build", ("/bin/sh", "-c", self.command), self._variables(), log, self.source)
        if not Inventory(self.workspace).captures:
            raise PassSearchError(
                f"the build compiled no CUDA through the wrapper; see {log}. If it found nothing to do, clean it "
                "first. If it names nvcc by its path, make it call passsearch-nvcc."
            )

    def makes(self, application: Application) -> bool:
        """Never in two forms side by side, since the release takes the plain build's place."""
        return False

    def workload(self, application: Application) -> Application:
        """It may compile too, as PyTorch's `load` does, and must then find the build as it was left."""
        return replace(application, environment=self._variables())

    def _variables(self) -> dict[str, str]:
        # PyTorch and Kokkos would take the folder above the first nvcc on PATH for the toolkit. PyTorch calls its nvcc.
        toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or str(find_toolkit())
        nvcc = os.environ.get("PYTORCH_NVCC") or shlex.quote(f"{toolkit}/bin/nvcc")
        folders = (INSTALLED / "toolchain_wrappers", *os.get_exec_path(), Path(find_program("passsearch-cc")).parent)
        return wrapper_variables(self.workspace) | {
            "PATH": os.pathsep.join(map(str, folders)),
            "CUDA_HOME": toolkit,
            "CUDA_PATH": os.environ.get("CUDA_PATH") or toolkit,
            "PYTORCH_NVCC": f"passsearch-cc {nvcc}",
            "PASSSEARCH_MANIFEST": str(self.manifest or ""),
        }

    def _sources_to_rebuild(self) -> Iterator[Path]:
        inventory = Inventory(self.workspace)
        tuned = {entry.kernel.name for entry in Manifest.load_or_empty(self.entries).entries}
        for capture in inventory.captures:
            # A release build captures nothing, so one may have taken in an edit that the capture lacks.
            if any(kernel.name in tuned for kernel in capture.kernels) or inventory.edited_files(capture):
                ending = f"/{capture.unit.removeprefix(IN_BUILD_TREE)}"
                named = [file for file in inventory.inputs(capture) if str(file).endswith(ending)]
                yield from filter(Path.is_file, named)
