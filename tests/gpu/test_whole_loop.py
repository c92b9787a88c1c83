import json

import pytest

pytestmark = pytest.mark.gpu


def test_demo_tunes_releases_and_verifies(project):
    assert "Results match" in project.passsearch("demo", "--budget", "5s").stdout
    entries = json.loads((project.root / "passsearch-demo" / "passsearch.json").read_text())["entries"]
    evidence = [variant["evidence"] for entry in entries for variant in entry["variants"]]
    assert evidence and all(e["kind"] == "measured" and "rtol" not in e and e["perturbed_inputs"] for e in evidence)


SUMMING = """
#include "testing.cuh"
__global__ void sum(float* total, const float* x) { atomicAdd(total, x[blockIdx.x * blockDim.x + threadIdx.x]); }
__global__ void tiny(float* y) { y[threadIdx.x] += 1; }
int main() {
  float* y = filled<float>(256);
  tiny<<<1, 256>>>(y);
  print_checksum("y", y, 256);
  sum<<<1024, 256>>>(y, filled<float>(1024 * 256));
  CHECK(cudaDeviceSynchronize());
}
"""


def test_noise_gives_no_entry_and_non_determinism_asks_for_a_tolerance(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", SUMMING)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    assert "--rtol" in project.passsearch("tune", "--kernel", ".", "--budget", "6s").stdout
    kernels = {k["name"][:3]: k for k in json.loads(project.passsearch("report", "--json").stdout)["kernels"]}
    assert project.entries() == [] and kernels["tin"]["trials"] >= 10 and kernels["sum"]["trials"] == 0
