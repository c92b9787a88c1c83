"""A CMake build tree that compiles through the wrapper."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.formats.locking import locked
from passsearch.programs import programs_named
from passsearch.toolchain import find_nvcc
from passsearch.workspace import ROOT_VARIABLE, Workspace

_SHOWN_LINES = 30


def find_program(name: str) -> str:
    """One of ours or of our dependencies, which lie beside the interpreter even if that is not on PATH."""
    folders = (Path(sys.argv[0]).parent, Path(sys.executable).parent)
    program = shutil.which(name, path=os.pathsep.join(map(str, folders))) or shutil.which(name)
    if not program:
        raise PassSearchError(f"{name} was not found. Install passsearch with pip, and put its bin folder on PATH.")
    return os.path.abspath(program)


def _source_of(cache: Path) -> Path:
    value = cache.read_text(errors="surrogateescape").partition("\nCMAKE_HOME_DIRECTORY:INTERNAL=")[2]
    return Path(value.partition("\n")[0]).resolve()


@dataclass(frozen=True)
class CMakeTree:
    source: Path
    workspace: Workspace
    definitions: Sequence[str]
    capability: int
    manifest: Path | None = None

    @property
    def folder(self) -> Path:
        project = os.path.relpath(self.source.resolve(), self.workspace.root).replace(os.sep, "-").strip(".")
        return self.workspace.builds / project / ("release" if self.manifest else "plain")

    def build(self) -> None:
        """The user's own definitions come last, and so win over our defaults."""
        cmake = shutil.which("cmake") or find_program("cmake")
        launcher = [
            find_program("passsearch-cc"),
            *([f"--manifest={self.manifest}"] if self.manifest else []),
        ]
        defaults = ["CMAKE_BUILD_TYPE=Release", f"CMAKE_CUDA_ARCHITECTURES={self.capability}"]
        names_compiler = "CUDACXX" in os.environ or any(d.startswith("CMAKE_CUDA_COMPILER") for d in self.definitions)
        if not names_compiler and not any(programs_named("nvcc")):
            defaults.append(f"CMAKE_CUDA_COMPILER={find_nvcc()}")
        definitions = [*defaults, *self.definitions, f"CMAKE_CUDA_COMPILER_LAUNCHER={';'.join(launcher)}"]
        self.workspace.create()
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(cache := self.folder / "CMakeCache.txt"):
            # Several projects or checkouts may name one workspace, and CMake refuses another source's tree.
            fresh = ["--fresh"] * (cache.exists() and _source_of(cache) != self.source.resolve())
            self._run([cmake, *fresh, "-S", str(self.source), "-B", str(self.folder), *(f"-D{d}" for d in definitions)])
            # Captures may have been deleted, and an object that is up to date would not be captured again.
            is_uncaptured = not self.manifest and not any(self.workspace.captures.iterdir())
            clean = ["--clean-first"] * bool(fresh or is_uncaptured)
            self._run([cmake, "--build", str(self.folder), "--parallel", str(len(os.sched_getaffinity(0))), *clean])

    def program(self, name: str) -> str:
        """A program of this tree, by its path inside the tree or by its file name."""
        inside = self.folder / name
        found = [inside] if inside.is_file() and not os.path.isabs(name) else list(self.folder.rglob(Path(name).name))
        found = [p for p in found if p.is_file() and os.access(p, os.X_OK) and "CMakeFiles" not in p.parts]
        if len(found) != 1:
            cause = "several programs" if found else "no program"
            raise PassSearchError(f"the build made {cause} named {name}. Give its path inside {self.folder}.")
        return str(found[0])

    def _run(self, command: list[str]) -> None:
        environment = {name: value for name, value in os.environ.items() if name != "PASSSEARCH_MANIFEST"}
        environment |= {"PASSSEARCH_DIR": str(self.workspace.path), ROOT_VARIABLE: str(self.workspace.root)}
        done = subprocess.run(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        log = self.folder / "passsearch.log"
        log.write_text(done.stdout)
        lines = done.stdout.splitlines()
        if done.returncode:
            tail = "\n".join(lines[-_SHOWN_LINES:])
            raise PassSearchError(f"CMake failed; mend what it reports (all of it is in {log}):\n{tail}")
        for line in (line for line in lines if line.startswith("passsearch:")):
            print(line, file=sys.stderr)
