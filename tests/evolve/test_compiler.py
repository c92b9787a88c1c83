import json

import pytest

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evolve.compiler import RewriteCompiler
from passsearch.evolve.sanitizer import sampled
from tests.project import Project

HEADER = """#pragma once
#define BEGIN {
#define END }
namespace {
__global__ void scale(int* y) { y[threadIdx.x] *= 3; }
template <class T> __global__ void fill(T* y) { y[threadIdx.x] = 1; }
__global__ void scale(float* y) { y[threadIdx.x] *= FACTOR; }
}
"""
UNIT = """#include "kernels.cuh"
void run(float* y, int* z) { scale<<<1, 1>>>(y), scale<<<1, 1>>>(z), fill<<<1, 1>>>(y), fill<<<1, 1>>>(z); }
"""
FLAGS = ["-I", "../my include", "-DFACTOR=2.5f", "-rdc=true", "-c", "../src/k.cu", "-o", "k.o"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("headers"))
    project.write("my include/kernels.cuh", HEADER)
    project.write("src/k.cu", UNIT)
    (project.root / "out").mkdir()
    project.capture(*FLAGS, cwd="out")
    return project


def compiler(project, pattern):
    return RewriteCompiler(project.inventory, project.inventory.matching(pattern)[0], ())


def test_a_kernel_in_a_header_is_found_among_overloads_through_the_compilation_database(built):
    with pytest.raises(PassSearchError, match="-- nvcc ARG"):
        compiler(built, r"scale\(float")
    entry = {"directory": str(built.root / "out"), "file": "../src/k.cu", "arguments": ["nvcc", "-arch=sm_90", *FLAGS]}
    built.write("out/compile_commands.json", json.dumps([entry]))
    found = compiler(built, r"scale\(float")
    assert found.definition.source == "__global__ void scale(float* y) { y[threadIdx.x] *= FACTOR; }"
    source = found.definition.source.replace("*=", "+=")
    alone, (whole, kernel) = found.alone(source), found.whole(source)
    assert alone.code.hash == whole.code.hash == kernel.identity.hash != found.original().code.hash
    assert kernel.capture.bitcode and (built.root / "my include/kernels.cuh").read_text() == HEADER
    assert found.assembler.assemble(sampled(whole.ptx, whole.code.mangled, 100)) != found.assembler.assemble(whole.ptx)
    hidden = source.replace("FACTOR;", "FACTOR; END void host() BEGIN")
    with pytest.raises(DeclinedError, match="macros expand"):
        found.whole(hidden)
    with pytest.raises(PassSearchError, match="shares its definition"):
        compiler(built, "fill<int>")
