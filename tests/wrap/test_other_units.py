"""Launches from a unit with no entry, in real release builds on a stand-in for the runtime."""

import pytest

from benchmarks import differential
from passsearch.formats.manifest import Manifest
from passsearch.guard.reasons import Reason
from tests.project import Project

RUNTIME = ("-cudart", "none", f"{differential.__path__[0]}/absent_gpu.cpp")
KERNEL = "__global__ void twice(float* y, const float* x, int n)"
UNITS = {
    "kernel": KERNEL + "{ if (threadIdx.x < n) y[threadIdx.x] = 2 * x[threadIdx.x]; }",
    "by_name": KERNEL + "; void by_name(void** values) { cudaLaunchKernel((void*)twice, 1, 64, values); }",
    "extended": "void extended(void* f, void** v) { cudaLaunchConfig_t c = {1, 64}; cudaLaunchKernelExC(&c, f, v); }",
    "main": KERNEL
    + """; void by_name(void**), extended(void*, void**);
int main() {
  float *y, *x;
  int n = 32;
  cudaMalloc(&y, 1024), x = y + 32;
  void* values[] = {&y, &x, &n};
  by_name(values), extended((void*)twice, values), twice<<<1, 64>>>(y, x, n);
  n = 33, by_name(values);
}""",
}
SOURCES = [f"{name}.cu" for name in UNITS]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("units"))
    for name, text in UNITS.items():
        project.write(f"{name}.cu", text)
    project.capture("-c", "kernel.cu")
    project.passsearch("pin", "twice", "--no-alias")
    return project


def log_of(project, program):
    lines = project.run(program, env={"PASSSEARCH_LOG": "1"}).stderr.splitlines()
    assert project.run(program).stderr == ""
    return [line.removeprefix("passsearch: twice(float*, float const*, int): ")[:60] for line in lines]


def expected(project):
    (variant,) = Manifest.load(project.manifest).entries[0].variants
    return [f"3 x variant {variant.recipe.key}", f"1 x the original, since {Reason.OVERLAP}"]


def test_objects_that_are_compiled_one_by_one(project):
    for name in UNITS:
        assert project.release("-c", f"{name}.cu", *["-o", f"{name}.o"] * (name == "by_name")).stderr == ""
    project.run("nvcc", *(f"{name}.o" for name in UNITS), *RUNTIME, "-o", "app")
    assert log_of(project, "./app") == expected(project)
    # Its launch goes through the stub in the kernel's own unit.
    assert b"passsearch" not in (project.root / "main.o").read_bytes().replace(bytes(project.root), b"")


def test_one_command_for_all(project):
    assert project.release(*SOURCES, *RUNTIME, "-o", "whole").stderr == ""
    assert log_of(project, "./whole") == expected(project)
