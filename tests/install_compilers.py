"""Installs a compiler that the tests need, from conda-forge: python -m tests.install_compilers clang|cuda12|pytorch"""

import shutil
import subprocess
import sys
from pathlib import Path

from passsearch.workflow.host.installing import install_from_conda_forge

FOLDER = Path(__file__).parents[1] / ".venv"


def clang():
    # Under -fgpu-rdc, clang runs llvm-offload-binary from llvm-tools.
    install_from_conda_forge(FOLDER / "clang" / "conda", "clang-22", "clang-tools 22.*", "llvm-tools 22.*")
    # conda-forge's clang would look for conda's own C and C++ libraries; the tests want the host's.
    libgcc = subprocess.run(["c++", "-print-libgcc-file-name"], capture_output=True, text=True, check=True).stdout
    flags = f"--driver-mode=g++ --no-default-config --sysroot=/ --gcc-install-dir={Path(libgcc.strip()).parent}"
    flags += f" --start-no-unused-arguments --ld-path={shutil.which('ld')} --end-no-unused-arguments"
    script = FOLDER / "clang" / "bin" / "clang++-22"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec "{FOLDER}/clang/conda/bin/clang-22" {flags} "$@"\n')
    script.chmod(0o755)


def cuda12():
    install_from_conda_forge(FOLDER / "cuda12", "cuda-nvcc-impl 12.9.*", "cuda-cudart-dev 12.9.*")


def pytorch():
    """Its build for the CPU has the same builder of extensions as the one for CUDA, at a tenth of the size."""
    install_from_conda_forge(FOLDER / "pytorch", "pytorch 2.* cpu_generic*", "python 3.12.*", "setuptools", "numpy")
    # -E lets this one import write its bytecode, which each build in a test would else compile again.
    subprocess.run([FOLDER / "pytorch" / "bin" / "python", "-Ec", "import torch.utils.cpp_extension"], check=True)


if __name__ == "__main__":
    {"clang": clang, "cuda12": cuda12, "pytorch": pytorch}[sys.argv[1]]()
