"""A CMake build tree that compiles through the wrapper."""

import glob
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.locking import locked
from passsearch.programs import programs_named
from passsearch.record.application import Application
from passsearch.toolchain import find_nvcc
from passsearch.workflow.building.running import find_program, run_logged, wrapper_variables
from passsearch.workspace import Workspace, cmake_source

# In a workload, it stands for the build tree.
_TREE = "{build}"
_VARIABLES = {
    "CMAKE_BUILD_TYPE": "CMAKE_BUILD_TYPE",
    "CMAKE_CUDA_ARCHITECTURES": "CUDAARCHS",
    "CMAKE_CUDA_COMPILER": "CUDACXX",
}


@dataclass(frozen=True)
class CMakeTree:
    source: Path
    workspace: Workspace
    definitions: Sequence[str]
    capability: int
    manifest: Path | None = None
    preset: str | None = None
    targets: Sequence[str] = ()

    @property
    def folder(self) -> Path:
        project = os.path.relpath(self.source.resolve(), self.workspace.root).replace(os.sep, "-").strip(".")
        preset = "-" + re.sub(r"[^\w.-]", "_", self.preset) if self.preset else ""
        return self.workspace.builds / project / f"{'release' if self.manifest else 'plain'}{preset}"

    @property
    def advice(self) -> str:
        return f'"-DCMAKE_CUDA_COMPILER_LAUNCHER=passsearch-cc;--manifest={self.manifest}"'

    def build(self) -> None:
        """The user's own definitions come last, and so win over our defaults."""
        cmake = shutil.which("cmake") or find_program("cmake")
        launcher = [
            find_program("passsearch-cc"),
            *([f"--manifest={self.manifest}"] if self.manifest else []),
        ]
        defaults = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_CUDA_ARCHITECTURES": str(self.capability)}
        names_compiler = "CUDACXX" in os.environ or any(d.startswith("CMAKE_CUDA_COMPILER") for d in self.definitions)
        if not names_compiler and not any(programs_named("nvcc")):
            defaults["CMAKE_CUDA_COMPILER"] = str(find_nvcc())
        variables = wrapper_variables(self.workspace)
        if self.preset:
            # A definition would win over the preset, and a variable yields to it.
            variables |= {
                name: os.environ.get(name, defaults[key]) for key, name in _VARIABLES.items() if key in defaults
            }
            options = [f"--preset={self.preset}"]
        else:
            options = [f"-D{name}={value}" for name, value in defaults.items()]
        options += [f"-D{d}" for d in (*self.definitions, f"CMAKE_CUDA_COMPILER_LAUNCHER={';'.join(launcher)}")]
        self.workspace.create()
        self.folder.mkdir(parents=True, exist_ok=True)
        log = self.folder / "passsearch.log"
        with locked(cache := self.folder / "CMakeCache.txt"):
            # Several projects or checkouts may name one workspace, and CMake refuses another source's tree.
            fresh = ["--fresh"] * (cache.exists() and cmake_source(self.folder) != self.source.resolve())
            run_logged(
                "CMake", [cmake, *fresh, "-S", str(self.source), "-B", str(self.folder), *options], variables, log
            )
            # Captures may have been deleted, and an object that is up to date would not be captured again.
            is_uncaptured = not self.manifest and not any(self.workspace.captures.iterdir())
            options = ["--config", "Release", "--parallel", str(len(os.sched_getaffinity(0)))]
            options += ["--clean-first"] * bool(fresh or is_uncaptured)
            options += ["--target", *self.targets] if self.targets else []
            run_logged("CMake", [cmake, "--build", str(self.folder), *options], variables, log)

    def makes(self, application: Application) -> bool:
        return bool(self._programs(application.command[0]))

    def workload(self, application: Application) -> Application:
        """The application as it runs on this tree. A program that the tree lacks may be any other."""
        name, *arguments = (word.replace(_TREE, str(self.folder)) for word in application.command)
        if self.makes(application) or not (shutil.which(name) or name == "ctest"):
            name = self.program(application.command[0])
        elif name == "ctest":
            name = shutil.which(name) or find_program(name)
            # A later option of the user's wins.
            arguments = ["--test-dir", str(self.folder), "-C", "Release", *arguments]
        return replace(application, command=(name, *arguments))

    def program(self, name: str) -> str:
        """A program of this tree, by its path inside the tree or by its file name."""
        if len(found := self._programs(name)) != 1:
            cause = "several programs" if found else "no program"
            raise PassSearchError(f"the build made {cause} named {name}. Give its path inside {self.folder}.")
        return str(found[0])

    def _programs(self, name: str) -> list[Path]:
        name = name.removeprefix(f"{_TREE}/")
        inside = self.folder / name
        is_inside = inside.is_file() and not os.path.isabs(name)
        found = [inside] if is_inside else list(self.folder.rglob(glob.escape(Path(name).name)))
        return [p for p in found if p.is_file() and os.access(p, os.X_OK) and "CMakeFiles" not in p.parts]
