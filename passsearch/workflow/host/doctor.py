"""What this host has, what it lacks, and how to mend that."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from passsearch import toolchain
from passsearch.compile.sandbox import Sandbox
from passsearch.errors import PassSearchError
from passsearch.llvm.c_api import llvm_version
from passsearch.nvidia.plan import nvcc
from passsearch.programs import is_path_wrapper, programs_named
from passsearch.replay.probe import find_gpu
from passsearch.workflow.building.running import find_program
from passsearch.workspace import find_root
from passsearch.wrap.device_code import emit_bitcode, read_bitcode


@dataclass(frozen=True)
class Finding:
    subject: str
    is_fine: bool
    detail: str
    # Without something that is not required, some steps still work on this host.
    is_required: bool


def examine() -> list[Finding]:
    probes: list[tuple[str, Callable[[], object], bool]] = [
        ("nvcc", _nvcc, True),
        ("nvcc's LLVM IR", _nvcc_bitcode, False),
        ("clang", _clang, False),
        ("ptxas", _ptxas, True),
        ("LLVM", _llvm, True),
        ("MLIR", toolchain.find_mlir, False),
        ("objcopy and ld", _binutils, True),
        ("CMake", lambda: shutil.which("cmake") or find_program("cmake"), False),
        ("recorder", toolchain.find_recorder, True),
        ("CUPTI", toolchain.find_cupti, False),
        ("GPU", lambda: "{}, sm_{}".format(*find_gpu()), False),
        ("compiler caches", _caches, False),
        ("CMake module", lambda: toolchain.INSTALLED / "cmake" / "PassSearch.cmake", False),
        ("PATH wrappers", lambda: toolchain.INSTALLED / "toolchain_wrappers", False),
    ]
    findings = []
    for subject, probe, is_required in probes:
        try:
            findings.append(Finding(subject, True, str(probe()), is_required))
        except PassSearchError as error:
            findings.append(Finding(subject, False, str(error), is_required))
    return findings


def _nvcc() -> str:
    program = toolchain.find_nvcc()
    return f"{toolchain.cuda_tool_version(program)}, {program}"


def _nvcc_bitcode() -> str:
    with tempfile.TemporaryDirectory(prefix="passsearch-") as name:
        source = Path(name, "probe.cu")
        source.write_text("__global__ void probe(int* out) { *out = 1; }\n")
        arguments = ["-c", str(source), "-o", str(source.with_suffix(".o"))]
        plan = nvcc.read_plan(str(toolchain.find_nvcc()), arguments, arguments, Path(name))
        if (done := subprocess.run(plan.command, capture_output=True, text=True)).returncode:
            raise PassSearchError(
                f"nvcc cannot compile: {done.stderr.strip()[:200]} Install a C++ compiler it supports."
            )
        device = plan.units[0].devices[0]
        emit_bitcode(device, plan.step_environment)
        if not read_bitcode(device):
            raise PassSearchError("this nvcc gives no LLVM IR, so only the vendor route is tuned. CUDA 13.0 gives it.")
    return "available, through a mode of cicc that NVIDIA does not document"


def _clang() -> str:
    names = (f"clang++-{toolchain.LLVM_MAJOR}", "clang++")
    program = next((program for name in names for program in programs_named(name)), None)
    if not program:
        raise PassSearchError("clang++ was not found. It is needed only for projects that compile CUDA with it.")
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout.partition("\n")[0]
    return f"{version}, {program}"


def _ptxas() -> str:
    try:
        program = toolchain.find_ptxas()
        return f"{toolchain.cuda_tool_version(program)}, {program}"
    except (PassSearchError, OSError) as error:
        raise PassSearchError(
            "no working ptxas was found. Put a CUDA toolkit on PATH, or run `passsearch doctor --install`."
        ) from error


def _llvm() -> str:
    library = toolchain.find_llvm()
    with contextlib.closing(Sandbox()) as sandbox:
        return f"{sandbox.call(llvm_version)}, {library}"


def _binutils() -> str:
    found = [shutil.which(name) for name in ("objcopy", "ld")]
    if not all(found):
        raise PassSearchError("release builds need objcopy and ld. Install binutils.")
    return ", ".join(map(str, found))


def _caches() -> str:
    """A cache outside the wrapper answers with objects that were neither captured nor tuned."""
    launchers = {"CMAKE_CUDA_COMPILER_LAUNCHER": os.environ.get("CMAKE_CUDA_COMPILER_LAUNCHER", "")}
    launchers |= {name: os.environ.get(name, "") for name in ("NVCC", "CUDACXX", "CC", "CXX")}
    root = find_root(Path.cwd())
    for cache in {
        *root.glob("CMakeCache.txt"),
        *root.glob("*/CMakeCache.txt"),
        *Path.cwd().glob("CMakeCache.txt"),
    }:
        lines = cache.read_text(errors="replace").splitlines()
        launchers[str(cache)] = " ".join(
            line.partition("=")[2]
            for prefix in ("CMAKE_CUDA_COMPILER_LAUNCHER:", "CMAKE_CUDA_COMPILER:")
            for line in lines
            if line.startswith(prefix)
        )
    programs = [os.path.join(folder, "nvcc") for folder in os.get_exec_path()]
    launchers["PATH"] = " ".join(
        "passsearch-nvcc" if is_path_wrapper(program) else os.path.basename(os.path.realpath(program))
        for program in programs
        if os.path.isfile(program)
    )
    for place, chain in launchers.items():
        if "ccache" in chain.partition("passsearch-")[0] and "passsearch-" in chain:
            raise PassSearchError(
                f"in {place}, ccache runs outside the wrapper and can return untuned objects. "
                "Put passsearch-cc first, as in `passsearch-cc;ccache`."
            )
    return "none runs outside the wrapper"
