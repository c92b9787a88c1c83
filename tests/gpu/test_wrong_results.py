"""Programs whose release builds once gave other results than their plain ones."""

import json

import pytest

from passsearch.formats.recipe import DEFAULT_PASSES
from tests.project import PROGRAMS
from tests.released.samples import RELEASES

pytestmark = pytest.mark.gpu

ONE = [{"parameter": 2, "size": 4, "value": 1}]
POOLED = {"no_alias": True, "grid": (1, 1, 1), "block": (64, 1, 1), "fusion": "unrolled"}


def captured(project, arch, name, *flags):
    (source,) = (*PROGRAMS.glob(f"{name}.cu"), *RELEASES.glob(f"*/{name}.cu"))
    project.write("app.cu", source.read_text())
    project.capture(*flags, "app.cu", "-o", "plain", arch=arch)


@pytest.mark.parametrize(
    ("name", "flags", "recipe", "output", "variant_runs"),
    [
        ("pooled_extents", [], POOLED, "3", False),
        ("one_based", [], {"no_alias": True}, "10 11 11 adjacent=1", False),
        ("ftz_unit_factor", ["-ftz=true"], {"scalars": ONE}, "3fc00000 00000000 80000000 7fffffff", True),
        ("ftz_unit_factor", [], {"scalars": ONE}, "3fc00000 00000123 80400000 7fffffff", True),
        ("ftz_sign_xor", ["--use_fast_math"], {}, "bfc00000 80000123 00400000 ffc00abc", True),
        ("ftz_sign_xor", [], {}, "bfc00000 80000123 00400000 ffc00abc", True),
        ("kept_recursion", [], {"passes": DEFAULT_PASSES}, "0", True),
        ("split_barrier", [], {}, "7 139 124", True),
        ("opcode_name", [], {}, "3", True),
        ("opcode_name", [], {"route": "vendor", "passes": ""}, "3", True),
    ],
)
def test_a_release_gives_the_plain_result(project, gpu_arch, name, flags, recipe, output, variant_runs):
    captured(project, gpu_arch, name, *flags)
    project.pin(**recipe)
    assert project.release(*flags, "app.cu", "-o", "tuned", arch=gpu_arch).stderr == ""
    assert project.run("./tuned").stdout == project.run("./plain").stdout == f"{output} cudaSuccess\n"
    verified = project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned", status=None)
    assert any(kernel["variant_launches"] for kernel in json.loads(verified.stdout)["kernels"]) == variant_runs


def test_an_edited_string_gives_the_plain_result(project, gpu_arch):
    captured(project, gpu_arch, "stale_literal")
    project.passsearch("pin", "spell", "--bundle")
    project.write("app.cu", (project.root / "app.cu").read_text().replace("abcdef", "ABCDEF"))
    assert "stale" in project.release("app.cu", "-o", "tuned", arch=gpu_arch).stderr
    assert project.run("./tuned").stdout == "C0FFEE42 cudaSuccess\n"


def test_a_sentinel_lets_no_wrong_candidate_through_a_tolerance(project, gpu_arch):
    captured(project, gpu_arch, "rtol_sentinel")
    project.passsearch("record", "--", "./plain")
    project.passsearch("tune", "--rtol", "1e-6", "--budget", "2s")
    lines = (line for path in project.workspace.trials.glob("*.jsonl") for line in path.read_text().splitlines())
    loose = [trial for trial in map(json.loads, lines) if trial["recipe"].get("fusion") == "reassociate"]
    assert loose and all(trial["status"] == "wrong" and trial["error"] == 0.25 for trial in loose)
    project.release("app.cu", "-o", "tuned", arch=gpu_arch)
    assert project.run("./tuned").stdout == "3.40282e+38 1 cudaSuccess\n"


IDLE = """
#include "testing.cuh"
__global__ void product(float* c, const float* a, const float* b, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int k = 0; k < n; ++k) c[i] += a[i] * b[k];
}
int main() {
  float *c = filled<float>(1 << 14), *a = filled<float>(1 << 14), *b = filled<float>(1024);
  CHECK(cudaMemset(b, 0, 4096));
  for (int turn = 0; turn < 4; ++turn) product<<<64, 256>>>(c, a, b, 1024);
  print_checksum("c", c, 1 << 14);
}
"""


def test_a_kernel_that_changes_nothing_as_recorded_is_checked_on_perturbed_inputs(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", IDLE)
    project.capture("app.cu", "-o", "plain", arch=gpu_arch)
    project.passsearch("record", "--", "./plain")
    project.passsearch("tune", "--budget", "3s")
    (entry,) = project.entries()
    assert entry["variants"][0]["evidence"]["perturbed_inputs"] >= 3


REPEATED = """
#include "testing.cuh"
__global__ void hashes(unsigned* out, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i / n + i % (n + 1);
}
__global__ void again(unsigned* out, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = i % (n + 1) + i / n;
}
int main() {
  unsigned* out = filled<unsigned>(1 << 22);
  hashes<<<1 << 17, 32>>>(out, 77);
  again<<<1 << 17, 32>>>(out, 77);
  print_checksum("out", out, 1 << 22);
}
"""


def test_integers_that_were_there_already_are_overwritten_to_show_a_kernels_stores(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", REPEATED)
    project.capture("app.cu", "-o", "plain", arch=gpu_arch)
    project.passsearch("record", "--", "./plain")
    project.passsearch("tune", "--kernel", "again", "--budget", "3s")
    (entry,) = project.entries()
    assert entry["variants"][0]["evidence"]["perturbed_inputs"] == 1
