"""Installs clang 22 for the tests: python -m tests.install_clang FOLDER."""

import shutil
import subprocess
import sys
from pathlib import Path

from passsearch.workflow.installing import install_from_conda_forge

if __name__ == "__main__":
    folder = Path(sys.argv[1]).absolute()
    install_from_conda_forge("clang-22", folder / "conda")
    # conda-forge's clang would look for conda's own C and C++ libraries; the tests want the host's.
    libgcc = subprocess.run(
        [shutil.which("c++"), "-print-libgcc-file-name"], capture_output=True, text=True, check=True
    )
    flags = f"--driver-mode=g++ --no-default-config --sysroot=/ --gcc-install-dir={Path(libgcc.stdout.strip()).parent}"
    script = folder / "bin" / "clang++-22"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nexec "{folder}/conda/bin/clang-22" {flags} "$@"\n')
    script.chmod(0o755)
