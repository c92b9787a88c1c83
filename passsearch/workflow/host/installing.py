"""Puts what a host lacks into the user's cache, without root."""

import asyncio
import multiprocessing
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from passsearch import toolchain
from passsearch.errors import PassSearchError

_TOOLKIT = "cuda-toolkit[cccl,crt,cudart,cupti,curand,nvcc,nvvm]==13.0.2"


def install_missing() -> Iterator[str]:
    """Yields a line before each download."""
    if not _works(toolchain.find_llvm):
        yield f"Installing LLVM {toolchain.LLVM_MAJOR} from conda-forge into {toolchain.cached_llvm()}"
        install_from_conda_forge(toolchain.cached_llvm(), f"llvm-tools-{toolchain.LLVM_MAJOR}")
    if not (_works(toolchain.find_nvcc) and _works(toolchain.find_cupti)):
        yield f"Installing NVIDIA's CUDA 13.0 wheels into {toolchain.cached_toolkit()}"
        install_toolkit(toolchain.cached_toolkit())


def _works(find: Callable[[], Path]) -> bool:
    try:
        find()
    except PassSearchError:
        return False
    return True


def install_from_conda_forge(prefix: Path, *packages: str) -> None:
    # rattler's threads can crash a Python that shuts down. A forked worker ends without doing so.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as worker:
        worker.submit(_install_with_rattler, prefix, *packages).result()


def _install_with_rattler(prefix: Path, *packages: str) -> None:
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], list(packages), virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:
        raise PassSearchError(
            f"{packages[0]} could not be installed: {error}. Without a network, see docs/install.md."
        ) from error


def install_toolkit(top: Path) -> None:
    """`top` is the wheels' own folder, two levels below where pip puts them."""
    target = top.parents[1]
    partial = target.with_name(f"{target.name}.part")
    shutil.rmtree(partial, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(partial), _TOOLKIT]
    done = subprocess.run(pip, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise PassSearchError(f"CUDA could not be installed: {cause}. Without a network, see docs/install.md.")
    staged = partial / top.relative_to(target)
    # Wheels cannot hold the links that nvcc, CMake and the linker look for.
    (staged / "lib64").symlink_to("lib")
    for library in (staged / "lib").glob("*.so.*"):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)
    shutil.rmtree(target, ignore_errors=True)
    partial.rename(target)
