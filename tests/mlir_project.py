"""Projects with MLIR kernels, and an environment in which MLIR is not installed."""

import os

from passsearch import toolchain
from tests.project import PROGRAMS

COLUMNS = (PROGRAMS / "columns.mlir").read_text()


def without_mlir(project):
    """An empty package of that name comes first on the path, as PyPI's placeholder would."""
    folder = project.write("hidden/mlir/__init__.py", "").parents[1]
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))}


def configure(project, launcher, **options):
    module = toolchain.INSTALLED / "cmake" / "PassSearch.cmake"
    lines = ("cmake_minimum_required(VERSION 3.25)", "project(p CXX CUDA)", f'include("{module}")')
    kernel = 'passsearch_add_mlir_kernel(app "my kernels/columns.mlir")'
    project.write("CMakeLists.txt", "\n".join((*lines, "add_executable(app main.cpp)", kernel)))
    flags = ("-DCMAKE_CUDA_ARCHITECTURES=90", f"-DCMAKE_CUDA_COMPILER_LAUNCHER={launcher}")
    return project.run("cmake", "-B", "build", *flags, **options)
