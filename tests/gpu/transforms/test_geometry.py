import json

import pytest

from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.workflow.pinning import pin

pytestmark = pytest.mark.gpu

SOURCE = """
#include "testing.cuh"
// Each thread adds to its own cell, so one that ran twice or never would show.
__global__ void count(int* cells, int width) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  cells[y * width + x] += 1 + gridDim.x * blockDim.x + width % 8;
}
int main() {
  int* cells = filled<int>(1 << 20);
  count<<<dim3(8, 8), dim3(32, 8)>>>(cells, 512);
  count<<<dim3(16, 4), dim3(32, 8)>>>(cells, 520);
  count<<<dim3(16, 4), dim3(32, 8)>>>(cells, 521);
  count<<<dim3(3, 3), dim3(32, 8)>>>(cells, 512);
  print_checksum("cells", cells, 1 << 20);
}
"""
MULTIPLE_OF_8 = [{"parameter": 1, "size": 4, "least": 1, "greatest": 1000, "multiple": 8}]


def test_exactly_the_original_threads_run_under_each_fact(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", SOURCE)
    project.capture("app.cu", "-o", "plain", arch=gpu_arch)
    for facts, launches in (
        ({"reshape": (64, 2, 1), "coarsen": (2, 4, 1), "ranges": MULTIPLE_OF_8}, 2),
        ({"grid": (8, 8, 1), "reshape": (16, 16, 1), "coarsen": (4, 1, 1)}, 1),
        ({"route": "vendor", "passes": "", "reshape": (64, 2, 1)}, 3),
    ):
        recipes = [Recipe(**{"route": "llvm", "passes": DEFAULT_PASSES, "block": (32, 8, 1), **facts})]
        pin(project.inventory, project.manifest, project.inventory.kernels, lambda *_, recipes=recipes: recipes)
        project.release("app.cu", "-o", "tuned", arch=gpu_arch)
        result = json.loads(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned").stdout)
        assert result["kernels"][0]["variant_launches"] == launches


POOLED = """
#include "testing.cuh"
__global__ void repeat(float* y, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < 4 && i < n; ++j) y[i] += 0.5f * x[i];
}
int main() {
  float* pool = filled<float>(1000);
  for (const int distance : {100, 300, 0}) repeat<<<2, 64>>>(pool, pool + distance, 100);
  repeat<<<2, 64>>>(pool, pool + 99, 1);
  print_checksum("pool", pool, 1000);
}
"""


def test_arrays_carved_from_one_allocation_take_the_variant_unless_they_overlap(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", POOLED)
    project.capture("app.cu", "-o", "plain", arch=gpu_arch)
    sizes = {"grid": (2, 1, 1), "block": (64, 1, 1), "scalars": [{"parameter": 2, "size": 4, "value": 100}]}
    recipe = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True, **sizes)
    pin(project.inventory, project.manifest, project.inventory.kernels, lambda *_: [recipe])
    project.release("app.cu", "-o", "tuned", arch=gpu_arch)
    result = json.loads(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned").stdout)
    assert result["kernels"][0]["variant_launches"] == 2
