"""Kernels that cannot take other values for their parameters."""

import pytest

from passsearch.compile.source.parameters import ParameterisedKernel
from passsearch.compile.unit import UnitCode
from passsearch.errors import DeclinedError
from tests.project import Project

SOURCE = """
#ifndef TILE
#define TILE 64
#endif
#if TESTED > 1
#endif
#define FIXED 1
__device__ float sized[TILE], filled[1] = {TILE};
struct Row { float values[TILE]; };
__device__ float elsewhere(float);

__global__ void resizes(float* y) { *y = sized[threadIdx.x]; }
__global__ void refills(float* y) { *y = filled[0]++; }
__global__ void takes_row(float* y, Row row) { *y = row.values[1]; }
template <int N> __global__ void renamed(float* y) { *y = N; }
template __global__ void renamed<TILE>(float*);
__global__ void waits(float* y) { *y = TILE; __threadfence(); }
__global__ void calls_out(float* y) { *y = elsewhere(TILE); }
__device__ __noinline__ float helper(float x) { return x * TILE; }
__global__ void calls(float* y) { *y = helper(*y); }
__global__ void dynamic(float* y) { extern __shared__ float tile[]; *y = tile[TILE]; }
__global__ void hoards(float* y) { __shared__ volatile float tile[400000 / TILE]; *y = tile[threadIdx.x]; }
__global__ void tests(float* y) { *y = 1; }
__global__ void fixes(float* y) { *y = FIXED; }
__global__ void misnamed(float* y, float scale) { *y = TILE * scale; }
"""
SETTINGS = "".join(
    f"[[parameters]]\nkernel = '{kernel}'\nvalues = {{ {macro} = [32] }}\nblock = [32]\ngrid = [2]\n{more}\n"
    for kernel, macro, more in [
        ("tests", "TESTED", ""),
        ("fixes", "FIXED", ""),
        ("misnamed", "TILE", "arguments = { n = 1 }"),
        (".", "TILE", ""),
    ]
)


def compile_with_32(project, name):
    kernel = project.kernel(name)
    declared = ParameterisedKernel(UnitCode.load(project.workspace, kernel.capture), kernel.code)
    values = dict.fromkeys(declared.declaration.macros, 32)
    return declared.compile(declared.recipe(values, {}, (1, 1, 1), (64, 1, 1)), 60)


@pytest.fixture(scope="module")
def hazards(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("hazards"))
    project.write("k.cu", SOURCE)
    project.write("passsearch.toml", SETTINGS)
    project.capture("-dc", "k.cu")
    return project


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("resizes", "change the variable sized"),
        ("refills", "change the variable filled"),
        ("takes_row", "change the size of the kernel's arguments"),
        ("renamed<64>", "change the kernel's name"),
        ("waits", "its grid may not grow"),
        ("calls_out", r"calls elsewhere\(float\) in another unit"),
        ("calls", "must all be inlined"),
        ("dynamic", "gives no shared-bytes"),
        ("hoards", "needs 50000 bytes of shared memory"),
        ("tests", "`if constexpr` in place of #if"),
        ("fixes", "defines it without #ifndef"),
        ("misnamed", "parameters.arguments.n in passsearch.toml is 1, which is no integer"),
    ],
)
def test_the_reason_is_given(hazards, name, reason):
    with pytest.raises(DeclinedError, match=reason):
        compile_with_32(hazards, name)


def test_clang_is_declined(project):
    project.write("k.cu", "__global__ void k(float* y) { *y = TILE; }")
    project.write("passsearch.toml", SETTINGS)
    project.capture("-c", "k.cu", "-DTILE=64", compiler="clang")
    with pytest.raises(DeclinedError, match="parameters need nvcc"):
        compile_with_32(project, "k")
