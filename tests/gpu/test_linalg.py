"""Linalg kernels, at sizes that their tiles do not divide."""

import json
import shutil

import pytest

from passsearch.compile.unit import UnitCode
from passsearch.formats.lowerings import prepared_path
from passsearch.formats.results.trials import TrialStore
from passsearch.toolchain import has_mlir
from passsearch.transforms.linalg import TileLinalg, tiling_of
from tests.project import PROGRAMS

PREPARED = prepared_path(PROGRAMS / "linalg.mlir")
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not (has_mlir() or PREPARED.exists()), reason=f"needs MLIR, or {PREPARED.name}"),
]

MAIN = """
#include "testing.cuh"
#include "generated/linalg.mlir.h"
int main(int count, char**) {
  const int n = 4096;
  float *a = filled<float>(n), *b = filled<float>(n), *peaks = filled<float>(n), *sums = filled<float>(n), *out[5];
  for (float*& array : out) array = filled<float>(n);
  CHECK(launch_product(out[0], a, b));
  CHECK(launch_layer(out[1], a, b, 0.5f));
  CHECK(launch_convolution(out[2], a, b));
  CHECK(launch_strided(out[3], a, b));
  CHECK(launch_softmax(out[4], count > 1 ? out[4] : a, peaks, sums));
  for (const float* array : {out[0], out[1], out[2], out[3], out[4], peaks, sums}) print_checksum("result", array, n);
}
"""
FLAGS = ("app.cu", "generated/linalg.mlir.cu", "-o")


def test_tilings_keep_every_bit_in_a_release_and_in_a_search(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", MAIN)
    source = project.add("linalg.mlir")
    if not has_mlir():
        shutil.copy(PREPARED, project.root)
    project.run("passsearch-cc", "--mlir", source, "generated", gpu_arch, "/")
    project.capture(*FLAGS, "plain", arch=gpu_arch)
    project.passsearch("record", "--", "./plain")

    kernels = UnitCode.load(project.workspace, project.kernel("product").capture).lowerings.kernels
    names = {"product", "layer", "convolution", "strided", "softmax"}
    for name in names:
        tiling = next(tiling for tiling, _ in kernels[name].tiled if tiling.depth)
        step = str(TileLinalg(**dict(tiling)).stored)
        project.passsearch("pin", name, "--step", step, "--step", "aligned", "--no-alias")
    project.release(*FLAGS, "release", arch=gpu_arch, env={"PASSSEARCH_STRICT": "1"})
    project.passsearch("verify", "--plain", "./plain", "--", "./release")
    (run,) = (json.loads(path.read_text()) for path in project.workspace.verifications.glob("*.json"))
    assert {kernel["name"] for kernel in run["kernels"] if kernel.get("variant_launches")} == names
    assert project.run("./release", "in-place").stdout == project.run("./plain", "in-place").stdout

    project.passsearch("tune", "--kernel", "product|softmax", "--budget", "10s")
    trials = [trial for path in project.workspace.trials.glob("*.jsonl") for trial in TrialStore(path)]
    statuses = {trial.status for trial in trials if tiling_of(trial.recipe)}
    assert "ok" in statuses and statuses.isdisjoint({"wrong", "fault", "hang"})
