import json

import numpy as np
import pytest

from passsearch.errors import DeclinedError, PassSearchError
from passsearch.evaluate.targets import find_targets
from passsearch.evolve.checks.sanitizer import Report, Sanitizer
from passsearch.evolve.source.compiler import RewriteCompiler
from tests.evolve.emulated import add_launch
from tests.evolve.rewrites import ORIGINAL, kernel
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


@pytest.fixture
def compiler(sandbox):
    return lambda project, pattern: RewriteCompiler(
        project.inventory, project.inventory.matching(pattern)[0], (), sandbox
    )


VENDORED = """
__device__ inline float* kokkos_impl_scratch() { extern __shared__ float scratch[]; return scratch; }
__device__ inline int place() { return threadIdx.x; }
namespace Kokkos {
template <class F> __global__ void launch(F f) { *kokkos_impl_scratch() = 0; f(place()); }
}
namespace grid {
template <class F> __global__ void start(F f) { f(); }
template <class F> void each(F f) { start<<<1, 32>>>([=] __device__() { f(threadIdx.x); }); }
}
"""
USING_VENDORED = """#include "vendored.h"
struct Fill {
  float* y;
  __device__ void operator()(int i) const { y[i] = 1; }
};
void run(float* y) {
  Kokkos::launch<<<1, 32, 4>>>(Fill{y});
  grid::each([=] __device__(int i) { y[i] = 2; });
}
"""


@pytest.mark.parametrize("kind", ["nvcc", "clang"])
def test_the_work_is_found_behind_a_library_that_the_project_keeps_a_copy_of(project, compiler, kind):
    project.write("vendored.h", VENDORED)
    project.write("k.cu", USING_VENDORED)
    project.capture("-c", "k.cu", *["--extended-lambda"] * (kind == "nvcc"), compiler=kind)
    functor, wrapped = (compiler(project, name) for name in ("Fill", "grid::start"))
    assert "y[i] = 1" in functor.definition.source and "y[i] = 2" in wrapped.definition.source
    assert [part.definition.name for part in functor.parts] == ["operator", "place"]


@pytest.mark.parametrize("kind", ["nvcc", "clang"])
def test_the_builds_own_flags_compile_the_unit_again_also_in_a_moved_project(project, compiler, kind):
    # The file's name, as the build spells it, is in the code.
    project.write("my include/kernels.cuh", HEADER.replace("*= FACTOR;", "*= FACTOR + __FILE__[threadIdx.x];"))
    project.write("src/k.cu", f'static_assert(sizeof NAME == 4 && __cplusplus > 201703, "");\n{UNIT}')
    project.write("out/flags", '-I "../my include" -DFACTOR=1 -U FACTOR -D FACTOR=2.5f')
    listed = ("--options-file", "flags") if kind == "nvcc" else ("@flags",)
    project.capture(*listed, '-DNAME="a b"', "-std=c++20", "-c", "../src/k.cu", compiler=kind, cwd="out")
    (project.root / "out/flags").unlink()
    moved = Project(project.root.rename(project.root.with_name(f"{project.root.name} moved")))
    assert "FACTOR + __FILE__" in compiler(moved, r"scale\(float").definition.source


def test_a_kernel_in_a_header_is_found_among_overloads_through_the_compilation_database(built, compiler):
    for capture in built.inventory.captures:
        capture.replace(invocation=None).save(capture.path_in(built.workspace))
    with pytest.raises(PassSearchError, match="-- nvcc ARG"):
        compiler(built, r"scale\(float")
    entry = {"directory": str(built.root / "out"), "file": "../src/k.cu", "arguments": ["nvcc", "-arch=sm_90", *FLAGS]}
    built.write("out/compile_commands.json", json.dumps([entry]))
    found = compiler(built, r"scale\(float")
    assert found.definition.source == "__global__ void scale(float* y) { y[threadIdx.x] *= FACTOR; }"
    source = found.definition.source.replace("*=", "+=")
    alone, (whole, rewritten) = found.alone(source), found.whole(source)
    assert alone.code.hash == whole.code.hash == rewritten.identity.hash != found.original().code.hash
    assert rewritten.capture.bitcode and (built.root / "my include/kernels.cuh").read_text() == HEADER
    hidden = source.replace("FACTOR;", "FACTOR; END void host() BEGIN")
    with pytest.raises(DeclinedError, match="macros expand"):
        found.whole(hidden)
    assert found.build(source) == [] and not (built.root / "out/unit.o").exists()


# A stand-in for compute-sanitizer, whose output has the real one's form. $FAULTY is a pattern for its arguments.
STAND_IN = """#!/bin/sh
echo "========= COMPUTE-SANITIZER"
[ "$FAULTY" = broken ] && echo "========= Error: Device not supported" && exit 1
echo "passsearch: ready"
if echo "$*" | grep -Eq "$FAULTY"; then echo "========= Found it"; count=1; else count=0; fi
echo "========= ERROR SUMMARY: $count errors"
"""


def test_what_the_sanitizer_prints_decides_and_a_blind_racecheck_is_no_pass(project, monkeypatch, compiler):
    project.write("k.cu", ORIGINAL)
    project.capture("-c", "k.cu")
    add_launch(project, "weigh", (99, 1, 1), (64, 1, 1), np.zeros(8, "f"), np.ones(8, "f"), np.int32(8))
    (program := project.write("sanitizer", STAND_IN)).chmod(0o700)
    found, (target,) = compiler(project, "weigh"), find_targets(project.inventory, None)
    staged = found.alone(kernel("  __shared__ float s[64];\n  s[threadIdx.x] = x[i];\n  y[i] = s[n];\n"))

    def check(faulty):
        monkeypatch.setenv("FAULTY", faulty)
        sanitizer = Sanitizer(program, project.workspace, staged.assembler)
        return sanitizer.check(staged, found.original(), target.samples[0].recording, [])

    assert check("planted$") == Report("", "passed memcheck and racecheck")
    assert check("^nothing") == Report("", "passed memcheck only; racecheck missed a planted race")
    assert [check(f"tool {tool}").finding for tool in ("memcheck", "racecheck")] == [
        "memcheck: Found it",
        "racecheck: Found it",
    ]
    with pytest.raises(PassSearchError, match=r"Device not supported.*--no-sanitizer"):
        check("broken")


CALLERS = """static __device__ __noinline__ int stepped(int seed, int turns) {
  while (turns--) seed = seed * 31 + 7;
  return seed;
}
__global__ void draw(int* y) { y[threadIdx.x] = stepped(5, threadIdx.x); }
__global__ void bystander(int* y) { y[threadIdx.x] += stepped(5, threadIdx.x); }
"""


def test_a_new_call_may_change_another_kernels_code_but_an_edit_of_its_callee_may_not(project, compiler):
    project.write("k.cu", CALLERS)
    project.capture("-c", "k.cu")
    found = compiler(project, "draw")
    calling = found.definition.source.replace("stepped(5, threadIdx.x)", "stepped(stepped(5, 0), threadIdx.x)")
    (other,) = found.whole(calling)[0].others
    assert other.kernel == project.kernel("bystander") and not other.after
    callee = CALLERS[: CALLERS.index("__global__")].replace("* 31", "* 33")
    with pytest.raises(DeclinedError, match="changes another kernel, bystander"):
        found.whole(callee + found.definition.source)


def test_a_new_helper_may_not_take_over_a_call_in_another_unit(project, compiler):
    project.write("k.cuh", "template <class T> __global__ void draw(T* y) { y[threadIdx.x] = 1; }\n")
    project.write("k.cu", '#include "k.cuh"\ntemplate __global__ void draw(float*);\n')
    project.write(
        "other.cu",
        '#include "k.cuh"\nstatic __device__ double scaled(double x) { return 3 * x; }\n'
        "__global__ void bystander(float* y) { y[threadIdx.x] = scaled(y[0]); }\n",
    )
    project.capture("-c", "k.cu", "other.cu")
    found = compiler(project, "draw")
    helper = "static __device__ float scaled(float x) { return x; }\n"
    with pytest.raises(DeclinedError, match="changes another kernel, bystander"):
        found.whole(helper + found.definition.source.replace("= 1", "= scaled(1.f)"))
