"""Both go through record, tune and release in one search, since starting Ray costs more than they do."""

import json
import shutil

import pytest

from passsearch.formats.lowerings import prepared_path
from passsearch.toolchain import has_mlir
from tests.project import PROGRAMS

pytestmark = pytest.mark.gpu

PREPARED = prepared_path(PROGRAMS / "columns.mlir")
MAIN = """
#include "testing.cuh"
#include "generated/columns.mlir.h"
template <int Padding>
__global__ void transpose(float* out, const float* in, int n) {
  __shared__ float tile[32][32 + Padding];
  const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * n + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + top + x] = tile[x][y];
}
int main(int count, char**) {
  const int n = 2048;
  float *in = filled<float>(n * n), *out = filled<float>(n * n), *turned = filled<float>(n * n);
  for (int turn = 0; turn < 3; turn++) {
    transpose<0><<<dim3(n / 32, n / 32), dim3(32, 8)>>>(turned, in, n);
    transpose<1><<<dim3(n / 32, n / 32), dim3(32, 8)>>>(out, turned, n);
    CHECK(launch_columns(256, 256, count > 1 ? in : turned, in, 0.5f));
  }
  for (const float* array : {in, out, turned}) print_checksum("result", array, n * n);
}
"""


@pytest.mark.skipif(not (has_mlir() or PREPARED.exists()), reason=f"needs MLIR, or {PREPARED.name}")
def test_a_layout_and_an_mlir_pipeline_are_tuned_released_and_guarded(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", MAIN)
    source = project.add("columns.mlir")
    if not has_mlir():
        shutil.copy(PREPARED, project.root)
    project.run("passsearch-cc", "--mlir", source, "generated", gpu_arch, "/")
    flags = ("app.cu", "generated/columns.mlir.cu", "-o")
    project.capture(*flags, "plain", arch=gpu_arch)
    project.passsearch("record", "--", "./plain")
    project.passsearch("tune", "--budget", "3s")

    first = {entry["kernel"]["name"][:16]: entry["variants"][0] for entry in project.entries()}
    assert first["void transpose<0"]["recipe"]["layouts"] and "columns" in first
    assert all(v["evidence"]["kind"] == "measured" and "rtol" not in v["evidence"] for v in first.values())
    padded = project.kernel("transpose<1>").identity.key
    stores = {path.name[:16]: path.read_text().splitlines() for path in project.workspace.trials.glob("*.jsonl")}
    assert stores[padded] and not any("layouts" in json.loads(line)["recipe"] for line in stores[padded])
    assert all(json.loads(line)["status"] != "wrong" for lines in stores.values() for line in lines)
    columns = map(json.loads, stores[project.kernel("columns").identity.key])
    assert any("jam" in trial["recipe"].get("mlir", "") and trial.get("speedup", 0) > 1 for trial in columns)

    project.release(*flags, "release", arch=gpu_arch, env={"PASSSEARCH_STRICT": "1"})
    project.passsearch("verify", "--plain", "./plain", "--", "./release")
    (run,) = (json.loads(path.read_text()) for path in project.workspace.verifications.glob("*.json"))
    assert set(first) == {kernel["name"][:16] for kernel in run["kernels"] if kernel.get("variant_launches")}
    # In place, the variant would read rows that the original has already changed.
    assert project.run("./release", "in-place").stdout == project.run("./plain", "in-place").stdout
