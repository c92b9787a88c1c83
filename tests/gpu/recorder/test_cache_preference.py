"""Replay divides cache and shared memory as the application prefers."""

import contextlib
import math

import pytest

from passsearch.formats.guard import Guard
from passsearch.replay.executor import Candidate
from tests.gpu.replaying import Replayer

pytestmark = pytest.mark.gpu

NAMES = ("indifferent", "by_kernel", "by_carveout", "by_device")
DIRECT = "y[threadIdx.x] += 1;"
STAGED = "volatile __shared__ float tile[2048]; tile[threadIdx.x] = 1; y[threadIdx.x] += tile[threadIdx.x];"
MAIN = """
#include "testing.cuh"
int main() {
  float* y = filled<float>(256);
  CHECK(cudaFuncSetCacheConfig(by_kernel, cudaFuncCachePreferL1));
  CHECK(cudaFuncSetAttribute(by_carveout, cudaFuncAttributePreferredSharedMemoryCarveout, 0));
  for (auto kernel : {indifferent, by_kernel, by_carveout}) kernel<<<1, 256>>>(y);
  CHECK(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  by_device<<<1, 256>>>(y);
  print_checksum("y", y, 256);
}
"""


def kernels(body):
    return "".join(f'extern "C" __global__ void {name}(float* y) {{ {body} }}\n' for name in NAMES)


def build(project, arch):
    project.add("testing.cuh")
    project.write("app.cu", kernels(DIRECT) + MAIN)
    project.write("staged.cu", kernels(STAGED))
    project.capture("app.cu", "-o", "app", arch=arch)
    project.run("nvcc", f"-arch={arch}", "-cubin", "staged.cu")


def test_added_shared_memory_costs_resident_blocks_where_the_cache_is_preferred(project, gpu_arch):
    build(project, gpu_arch)
    project.passsearch("record", "--", "./app")
    cubin, found = (project.root / "staged.cubin").read_bytes(), {}
    with contextlib.closing(Replayer(project)) as replayer:
        for name in NAMES:
            (case,) = replayer.cases(project.kernel(name))
            outcome = replayer.executor.evaluate(case, Candidate(cubin, name, Guard(keeps_occupancy=True)), 0, math.inf)
            found[name] = case.recording.launch.cache_config, case.recording.launch.carveout, outcome.status
    assert found == {
        "indifferent": (0, -1, "ok"),
        "by_kernel": (2, -1, "guard-fails"),
        "by_carveout": (0, 0, "guard-fails"),
        "by_device": (2, -1, "guard-fails"),
    }
