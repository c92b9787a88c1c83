"""Builds wheels that install with no compiler: python -m tools.wheels [x86_64] [aarch64] [--output FOLDER]"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from passsearch.workflow.host.installing import install_from_conda_forge

CHECKOUT = Path(__file__).parents[1]
# The oldest that CUDA 13 supports.
_GLIBC = "2.28"
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


def cross_compiler(machine: str) -> Path:
    """conda-forge's g++ links against an old C library of its own, whatever this host has."""
    prefix, platform = CHECKOUT / ".venv" / f"gxx-{machine}", _CONDA_PLATFORMS[machine]
    compiler = prefix / "bin" / f"{machine}-conda-linux-gnu-g++"
    if not compiler.exists():
        install_from_conda_forge(prefix, f"gxx_impl_{platform} 14.*", f"sysroot_{platform} {_GLIBC}.*")
    return compiler


def build_wheel(machine: str, output: Path, source: Path = CHECKOUT) -> Path:
    # The application has a C++ library of its own, of any version, and must not meet the recorder's.
    linking = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,-Bsymbolic"
    environment = {**os.environ, "CXX": str(cross_compiler(machine)), "LDFLAGS": linking}
    # The recorder is no extension of Python's, so one wheel serves every version.
    tags = ("--python-tag=py3", "--abi-tag=none", f"--platform-tag=manylinux_{_GLIBC.replace('.', '_')}_{machine}")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output) as scratch:
        subprocess.run([sys.executable, "-m", "build", "--outdir", scratch, source], env=environment, check=True)
        subprocess.run(
            [sys.executable, "-m", "wheel", "tags", "--remove", *tags, *Path(scratch).glob("*.whl")], check=True
        )
        (wheel,) = Path(scratch).glob("*.whl")
        return wheel.replace(output / wheel.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machines", nargs="*", metavar="|".join(_CONDA_PLATFORMS), help="Default: both.")
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist")
    arguments = parser.parse_args()
    if unknown := set(arguments.machines) - _CONDA_PLATFORMS.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(_CONDA_PLATFORMS)}")
    for machine in arguments.machines or _CONDA_PLATFORMS:
        print(f"Wrote {build_wheel(machine, arguments.output)}.")


if __name__ == "__main__":
    main()
