"""What `kernels` prints selects that kernel, in every option."""

import shutil

import pytest

import passsearch
from passsearch.compile.selection import matching
from passsearch.evaluate.tolerances import kernel_tolerances
from passsearch.formats.kernel_names import Naming, select, short_name
from tests.project import SCALE, Project

GENERIC = """template <class F> __global__ void each(F f) { f(threadIdx.x); }
void advect(float* y) {
  each<<<1, 1>>>([=] __device__(int i) { y[i] += 1; });
  each<<<1, 1>>>([=] __device__(int i) { y[i] *= 3; });
}
template <class T> __global__ void pointers(T t) {}
template __global__ void pointers(float);
template __global__ void pointers(float*);
template __global__ void pointers(float**);
template <class F> void library(F f) { each<<<1, 1>>>([=] __device__(int i) { f(2 * i); }); }
void diffuse(float* y) { library([=] __device__(int i) { y[i] -= 1; }); }
"""
KOKKOS = (
    "void Kokkos::Impl::cuda_parallel_launch_local_memory<Kokkos::Impl::ParallelFor<app::Axpy<Kokkos::View<double*, "
    "Kokkos::LayoutLeft, Kokkos::Device<Kokkos::Cuda, Kokkos::CudaSpace> > >, "
    "Kokkos::RangePolicy<%s>, Kokkos::Cuda> >()"
)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("names"))
    project.capture("-c", "--extended-lambda", project.write("src/k.cu", GENERIC), project.write("lib/scale.cu", SCALE))
    return project


def test_each_label_selects_its_kernel_alone(captured):
    rows = passsearch.Project(captured.root).kernels()
    assert {"k.cu:3", "k.cu:4", "k.cu:11", "pointers<float*>", "scale"} < {r.label for r in rows} and len(rows) == 7
    inventory = captured.inventory
    for row in rows:
        assert [kernel.code.mangled for kernel in matching(inventory, row.label)] == [row.mangled]


@pytest.mark.parametrize(
    ("pattern", "count"), [("src/k.cu", 6), ("k.cu", 6), ("lib/.*", 1), (r"k\.cu:(3|4)", 2), ("scale.*", 1)]
)
def test_files_and_lines(captured, pattern, count):
    assert len(matching(captured.inventory, pattern)) == count


def test_a_line_serves_commands_and_settings(captured, tmp_path):
    project = Project(shutil.copytree(captured.root, tmp_path / "copy"))
    project.write("passsearch.toml", "[[tolerances]]\nkernel = 'k.cu:4'\nrtol = 1e-6")
    project.passsearch("pin", "k.cu:4")
    assert [kernel.hash for kernel in kernel_tolerances(project.inventory)] == [project.entries()[0]["kernel"]["hash"]]
    assert "no captured kernel matches" in project.passsearch("kernels", "k.cu:40", status=1).stderr


def test_long_names_keep_their_functor_and_stay_apart():
    namings = {policy: Naming(KOKKOS % policy, "k.cu") for policy in ("int", "long")}
    for policy, naming in namings.items():
        label = short_name(naming.name)
        assert label.startswith("ParallelFor<Axpy<View<double*") and len(label) <= 70
        assert select(label, namings) == [policy]
