import contextlib
import math

import pytest

from passsearch.evaluate.slices import slice_of
from passsearch.formats.recipe import DEFAULT_PASSES, Recipe
from passsearch.replay.executor import LONG_MICROSECONDS, Candidate
from tests.gpu.replaying import Replayer
from tests.project import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("replay")]

KERNEL = """extern "C" __global__ void gather(float* y, const float* x, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int j = 0; j < n; j++) y[i] += x[j] * x[i & 1023];
  {}
}}
"""
MAIN = """
#include "testing.cuh"
int main() {
  const int n = 1 << 13, threads = 1 << 24;
  float* y = filled<float>(threads);
  gather<<<threads / 256, 256>>>(y, filled<float>(n), n);
  print_checksum("y", y, 128);
}
"""
HOISTED = Recipe(route="llvm", passes=DEFAULT_PASSES, no_alias=True, block=(256, 1, 1))


@pytest.fixture(scope="module")
def replayer(tmp_path_factory, gpu_arch):
    project = Project(tmp_path_factory.mktemp("long"))
    project.add("testing.cuh")
    project.write("app.cu", KERNEL.format("") + MAIN)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    with contextlib.closing(Replayer(project)) as running:
        yield running


def test_a_slice_takes_its_part_of_the_time_and_spoils_no_check(replayer):
    kernel, executor = replayer.project.kernel("gather"), replayer.executor
    (case,), built = replayer.cases(kernel), replayer.builder.build(kernel.identity.key, HOISTED, 120)
    part = slice_of(built, case.recording)
    sliced = executor.time_slice(case, built.candidate, part.grid)
    whole = executor.evaluate(case, built.candidate, 0.0, math.inf)
    assert whole.status == "ok" and sliced * part.scale == pytest.approx(whole.microseconds, rel=0.25)


def test_a_clear_winner_over_a_long_kernel_races_three_rounds(replayer):
    kernel = replayer.project.kernel("gather")
    race = replayer.executor.race(replayer.cases(kernel)[0], replayer.candidate(kernel, HOISTED))
    assert min(race.baseline) > max(LONG_MICROSECONDS, 2 * max(race.candidate)) and len(race.candidate) == 3


def test_a_loser_is_stopped_and_the_next_candidate_is_checked(replayer, gpu_arch):
    project, kernel, executor = replayer.project, replayer.project.kernel("gather"), replayer.executor
    project.write("slow.cu", KERNEL.format("while (*(volatile const float*)x != 12345.678f) {}"))
    project.run("nvcc", f"-arch={gpu_arch}", "-cubin", "slow.cu")
    (case,), slow = replayer.cases(kernel), Candidate((project.root / "slow.cubin").read_bytes(), "gather")
    outcomes = [executor.evaluate(case, code, 0.0, 1000) for code in (slow, replayer.candidate(kernel, HOISTED))]
    assert [outcome.status for outcome in outcomes] == ["outrun", "ok"]


def test_a_short_search_of_a_long_kernel_wins(replayer):
    replayer.project.passsearch("tune", "--budget", "5s")
    assert replayer.project.entries()[0]["variants"][0]["evidence"]["speedup"] > 2
