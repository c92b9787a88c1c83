"""The programs that the speed benchmark builds, and the ways it builds them."""

import json
import os
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from passsearch.errors import PassSearchError
from passsearch.toolchain import find_toolkit

SUITE = Path(__file__).parent / "suite"


@dataclass(frozen=True)
class Project:
    """`build` is a shell command that runs in a copy of `folder`, and compiles with $NVCC for $ARCH.

    A CMake project takes $LAUNCHER as its compiler launcher instead. `run` starts in that copy too.
    """

    name: str
    group: str
    folder: Path
    build: str
    run: str
    ignore: tuple[str, ...] = ()
    # For the suite's own programs, which clang builds too.
    source: str = ""

    def command(self, tree: Path) -> tuple[str, ...]:
        program, *arguments = shlex.split(self.run)
        return str(tree / self.name / program), *arguments


def suite() -> list[Project]:
    sources = (path.relative_to(SUITE) for path in sorted(SUITE.glob("*/*.cu")))
    return [
        Project(path.stem, str(path.parent), SUITE, f"$NVCC -O3 -arch=$ARCH {path} -o app", "app", source=str(path))
        for path in sources
    ]


def outside(file: Path) -> list[Project]:
    """A JSON list of objects with name, group, folder (relative to the file), build, run and ignore."""
    return [
        Project(**{**fields, "folder": file.parent / fields["folder"], "ignore": tuple(fields.get("ignore", ()))})
        for fields in json.loads(file.read_text())
    ]


def build(project: Project, tree: Path, arch: str, **environment: str) -> None:
    """Builds a fresh copy in `tree`, which is the project root for all copies in it."""
    copy = tree / project.name
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(project.folder, copy, ignore=shutil.ignore_patterns(".git", ".passsearch", "passsearch.*"))
    (tree / "passsearch.toml").touch()
    _run(project.build, copy, {"ARCH": arch, "LAUNCHER": "", **environment})


def rebuild_seconds(project: Project, tree: Path, arch: str, unit: str) -> float:
    """What trying one candidate costs without replay: a plain build after one file has changed, and a run."""
    (tree / unit).touch()
    started = time.perf_counter()
    _run(f"{project.build} && {shlex.join(project.command(tree))}", tree / project.name, {"ARCH": arch, "NVCC": "nvcc"})
    return round(time.perf_counter() - started, 2)


def find_clang() -> str | None:
    return shutil.which("clang++-22") or shutil.which("clang++")


def build_with_clang(project: Project, tree: Path, arch: str) -> None:
    """Where there is no clang, a program that was built elsewhere and copied into the tree is used."""
    clang = find_clang()
    if clang and project.source:
        (tree / project.name).mkdir(parents=True, exist_ok=True)
        toolkit = find_toolkit()
        flags = f"-O3 --cuda-gpu-arch={arch} -Wno-unknown-cuda-version -s -lcudart_static -ldl -lrt $CLANG_FLAGS"
        paths = shlex.join([clang, str(SUITE / project.source), f"--cuda-path={toolkit}", f"-L{toolkit / 'lib64'}"])
        _run(f"{paths} {flags} -o app", tree / project.name, {})


def _run(command: str, folder: Path, environment: dict[str, str]) -> None:
    done = subprocess.run(
        command, shell=True, cwd=folder, env={**os.environ, **environment}, capture_output=True, text=True
    )
    if done.returncode:
        raise PassSearchError(f"the build in {folder} failed:\n{done.stderr[-2000:]}")
