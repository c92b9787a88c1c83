"""Projects with MLIR kernels, and an environment in which MLIR is not installed."""

import os

from passsearch import toolchain

CMAKE_LISTS = f"""
cmake_minimum_required(VERSION 3.25)
project(p CXX CUDA)
include("{toolchain.INSTALLED / "cmake" / "PassSearch.cmake"}")
add_executable(app main.cpp)
passsearch_add_mlir_kernel(app "my kernels/columns.mlir")
"""
COLUMNS = """
gpu.module @columns {
  gpu.func @columns(%out: memref<8x65536xf32>, %in: memref<64x65536xf32>, %step: f32) kernel {
    %x = gpu.global_id x
    affine.for %i = 0 to 8 {
      affine.for %k = 0 to 64 {
        %value = affine.load %in[%k, symbol(%x)] : memref<64x65536xf32>
        %old = affine.load %out[%i, symbol(%x)] : memref<8x65536xf32>
        %new = math.fma %old, %step, %value : f32
        affine.store %new, %out[%i, symbol(%x)] : memref<8x65536xf32>
      }
    }
    gpu.return
  }
}
"""


def without_mlir(project):
    """An empty package of that name comes first on the path, as PyPI's placeholder would."""
    folder = project.write("hidden/mlir/__init__.py", "").parents[1]
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))}


def configure(project, tree, arch, launcher, **options):
    flags = (f"-DCMAKE_CUDA_ARCHITECTURES={arch.removeprefix('sm_')}", f"-DCMAKE_CUDA_COMPILER_LAUNCHER={launcher}")
    return project.run("cmake", "-B", tree, "-DCMAKE_BUILD_TYPE=Release", *flags, **options)
