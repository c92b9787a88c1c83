"""Finds the compilers, LLVM and the files that ship with passsearch."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.programs import programs_named

LLVM_MAJOR = 22
INSTALL_MLIR = "Run `pip install 'passsearch[mlir]'`."
DATA = Path(__file__).parent / "data"
# What the package's CMake build installs: the recorder, the CMake module and the PATH wrappers.
INSTALLED = Path(__file__).parent / "installed"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "passsearch"


def cached_llvm() -> Path:
    return cache_folder() / f"llvm-{LLVM_MAJOR}"


def cached_toolkit() -> Path:
    return cache_folder() / "cuda" / "nvidia" / "cu13"


def nvcc_candidates() -> Iterator[str]:
    yield from programs_named("nvcc")
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda", cached_toolkit())
    for home in homes:
        if home and os.access(program := os.path.join(home, "bin", "nvcc"), os.X_OK):
            yield program


def find_nvcc() -> Path:
    for program in nvcc_candidates():
        return Path(program).absolute()
    raise PassSearchError("nvcc was not found. Put a CUDA toolkit on PATH, or run `passsearch doctor --install`.")


@cache
def find_toolkit() -> Path:
    """The toolkit's top folder. nvcc is asked, since it may be a script that lives elsewhere."""
    nvcc = find_nvcc()
    plan = subprocess.run([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, text=True)
    here = re.search(r"^#\$ _HERE_=(.*)$", plan.stderr, re.MULTILINE)
    return Path(here[1]).parent if here else nvcc.resolve().parent.parent


def find_ptxas(preferred: str = "") -> Path:
    """The build's own ptxas where this host has it, else this host's."""
    if preferred and os.access(preferred, os.X_OK):
        return Path(preferred)
    return Path(shutil.which("ptxas") or find_toolkit() / "bin" / "ptxas")


@cache
def cuda_tool_version(program: Path) -> str:
    output = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    version = re.search(r", V([\d.]+)", output)
    if not version:
        raise PassSearchError(f"{program} --version names no version. Check the CUDA toolkit.")
    return version[1]


def _first_match(folders: Iterable[Path], *patterns: str) -> Path | None:
    matches = (path for folder in folders for pattern in patterns for path in sorted(folder.glob(pattern)))
    return next((path for path in matches if path.is_file()), None)


def find_llvm() -> Path:
    """The path of libLLVM."""
    names = (f"libLLVM.so.{LLVM_MAJOR}*", f"libLLVM-{LLVM_MAJOR}.so*")
    if named := os.environ.get("PASSSEARCH_LLVM"):
        if library := _first_match([Path(named) / "lib", Path(named) / "lib64", Path(named)], *names):
            return library
        raise PassSearchError(
            f"PASSSEARCH_LLVM is {named}, which holds no libLLVM {LLVM_MAJOR}. Name LLVM's top folder, or unset it."
        )
    tools = (f"opt-{LLVM_MAJOR}", "opt", "llvm-config", f"clang-{LLVM_MAJOR}", "clang")
    prefixes = [Path(program).resolve().parent.parent for tool in tools for program in programs_named(tool)]
    prefixes += [Path(f"/usr/lib/llvm-{LLVM_MAJOR}"), cached_llvm()]
    if library := _first_match((prefix / lib for prefix in prefixes for lib in ("lib", "lib64")), *names):
        return library
    raise PassSearchError(
        f"LLVM {LLVM_MAJOR} was not found. Run `passsearch doctor --install`, or set PASSSEARCH_LLVM to its folder."
    )


def has_llvm() -> bool:
    try:
        return bool(find_llvm())
    except PassSearchError:
        return False


def find_libdevice(preferred_toolkit: str) -> Path:
    pattern = "nvvm/libdevice/libdevice.10.bc"
    if library := _first_match([Path(preferred_toolkit)], pattern) or _first_match([find_toolkit()], pattern):
        return library
    raise PassSearchError("libdevice was not found beside nvcc. Run `passsearch doctor --install`.")


def _mlir_folders() -> list[Path]:
    """Found without importing anything. PyPI has packages named mlir that are not the bindings."""
    package = PathFinder.find_spec("mlir")
    folders = map(Path, package.submodule_search_locations or ()) if package else ()
    return [folder for folder in folders if (folder / "ir.py").is_file()]


def has_mlir() -> bool:
    return bool(_mlir_folders())


def find_mlir() -> Path:
    """The folder of MLIR's Python bindings."""
    for folder in _mlir_folders():
        return folder
    raise DeclinedError(f"MLIR is not installed. {INSTALL_MLIR}")


def find_mlir_translate() -> Path:
    for program in (str(find_mlir() / "bin" / "mlir-translate"), *programs_named("mlir-translate")):
        if os.access(program, os.X_OK):
            return Path(program)
    raise DeclinedError(f"mlir-translate was not found. {INSTALL_MLIR}")


def find_cupti() -> Path:
    try:
        toolkits = [find_toolkit(), cached_toolkit()]
    except PassSearchError:
        toolkits = [cached_toolkit()]
    folders = [top / lib for top in toolkits for lib in ("lib64", "lib", "extras/CUPTI/lib64")]
    folders += [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    folders += Path("/usr/lib").glob("*-linux-gnu")
    if library := _first_match(folders, "libcupti.so*"):
        return library
    raise PassSearchError("CUPTI was not found beside nvcc. Run `passsearch doctor --install`.")


def find_recorder() -> Path:
    library = INSTALLED / "libpasssearch_recorder.so"
    if not library.exists():
        raise PassSearchError(f"the recorder {library} is missing. Install passsearch again with pip.")
    return library
