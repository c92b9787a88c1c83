import contextlib
import math

import pytest

from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.replay.executor import Candidate
from tests.gpu.replaying import Replayer
from tests.project import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("replay")]

KERNEL = 'extern "C" __global__ void axpy(float* y, const float* x, int* count, int n) {{ int i = threadIdx.x; {} }}\n'
CORRECT = "y[i] += n * 0.1f * x[i]; count[i] += 1;"
MAIN = """
#include "testing.cuh"
int main() {
  float *y = filled<float>(256), *x = filled<float>(256);
  CHECK(cudaMemset(y, 0, 1024));
  axpy<<<1, 256>>>(y, x, filled<int>(256), 7);
  print_checksum("y", y, 256);
}
"""


@pytest.fixture(scope="module")
def replayer(tmp_path_factory, gpu_arch):
    project = Project(tmp_path_factory.mktemp("replay"))
    project.add("testing.cuh")
    project.write("app.cu", KERNEL.format(CORRECT) + MAIN)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    with contextlib.closing(Replayer(project)) as running:
        yield running


@pytest.fixture
def measurer(replayer, gpu_arch):
    def evaluate(body, inputs="recorded", rtol=0.0):
        project = replayer.project
        project.write("candidate.cu", KERNEL.format(body))
        project.run("nvcc", f"-arch={gpu_arch}", "-cubin", "candidate.cu")
        (case,) = replayer.cases(project.kernel("axpy"), inputs)
        candidate = Candidate((project.root / "candidate.cubin").read_bytes(), "axpy")
        return replayer.executor.evaluate(case, candidate, rtol, math.inf)

    return evaluate


def test_an_empty_candidate_right_after_a_correct_one_is_wrong(measurer):
    assert [measurer(body).status for body in (CORRECT, "", CORRECT)] == ["ok", "wrong", "ok"]


def test_a_write_to_an_input_is_wrong_and_does_not_spoil_the_next_check(measurer):
    assert [measurer(body).status for body in (CORRECT + "((float*)x)[i] = 0;", CORRECT)] == ["wrong", "ok"]


@pytest.mark.parametrize("stray", ["y[256 + (1 << 16)] = 0;", "count[256] = 1;", "((char*)count)[1024 + 777] = 0;"])
def test_a_write_outside_the_buffers_is_caught_and_does_not_spoil_the_next_check(measurer, stray):
    outcomes = [measurer(body) for body in (CORRECT + stray, CORRECT)]
    assert [outcome.status for outcome in outcomes] == ["fault", "ok"] and "outside its buffers" in outcomes[0].detail


def test_only_extreme_inputs_show_a_flush_or_a_lost_nan(measurer):
    flushes = CORRECT + "if (fabsf(y[i]) < 1e-37f) y[i] = 0;"
    assert [measurer(flushes, inputs).status for inputs in ("scrambled", "tiny")] == ["ok", "wrong"]
    clamps = CORRECT + "y[i] = fminf(y[i], 3e38f);"
    assert [measurer(clamps, inputs).status for inputs in ("scrambled", "non-finite")] == ["ok", "wrong"]
    assert [measurer(CORRECT, inputs).status for inputs in ("tiny", "non-finite")] == ["ok", "ok"]


def test_each_fault_is_named_and_the_worker_recovers(measurer):
    bodies = (CORRECT, "y[i - (1LL << 40)] = 1;", "while (((volatile int*)count)[0] != -1) {}", CORRECT)
    outcomes = [measurer(body) for body in bodies]
    assert [outcome.status for outcome in outcomes] == ["ok", "fault", "hang", "ok"]
    assert "ILLEGAL_ADDRESS" in outcomes[1].detail and outcomes[3].microseconds > 0


def test_an_unfused_product_passes_on_zeros_but_not_on_perturbed_inputs(measurer):
    unfused = "y[i] += __fmul_rn(n * 0.1f, x[i]); count[i] += 1;"
    assert [measurer(unfused, inputs).status for inputs in ("recorded", "scrambled")] == ["ok", "wrong"]
    assert 0 < measurer(unfused, "scrambled", rtol=1e-5).error < 1e-6


@pytest.mark.parametrize("body", ["y[i] += n * 0.1f * x[i]; count[i] += 2;", CORRECT + "y[3] = nanf(0);"])
def test_a_tolerance_excuses_no_changed_integer_and_no_new_nan(measurer, body):
    assert measurer(body.replace("nanf(0)", "__int_as_float(-1)"), rtol=0.9).status == "wrong"


def test_a_fixed_scalar_leaves_the_fusion_as_it_was(replayer):
    kernel = replayer.project.kernel("axpy")
    recipe = Recipe(route="llvm", passes=DEFAULT_PASSES, scalars=[{"parameter": 3, "size": 4, "value": 7}])
    (case,) = replayer.cases(kernel, "scrambled")
    assert replayer.executor.evaluate(case, replayer.candidate(kernel, recipe), 0, 0).status == "ok"
