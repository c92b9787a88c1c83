import json
import shutil

import pytest

from tests.evolve import rewrites
from tests.evolve.rewrites import kernel, reply

pytestmark = pytest.mark.gpu

APPLICATION = f"""#include "testing.cuh"
{rewrites.ORIGINAL}
int main() {{
  const int n = 1024;
  float *y = filled<float>(n), *x = filled<float>(n);
  const std::vector<float> ones(n, 1);
  CHECK(cudaMemset(y, 0, n * sizeof(float)));
  CHECK(cudaMemcpy(x, ones.data(), n * sizeof(float), cudaMemcpyDefault));
  weigh<<<n / 64, 64>>>(y, x, n);
  print_checksum("y", y, n);
}}
"""
# Both give the right results, and are faster than the original. Only the sanitizer can tell.
READS_PAST_THE_END = kernel(rewrites.SUM + "  y[i] = *(volatile const float*)(x + n) == 12345.5f ? 0 : sum;\n")
RACING = kernel(
    "  __shared__ float seen[64];\n  seen[threadIdx.x] = i;\n"
    + rewrites.SUM
    + "  y[i] = seen[threadIdx.x ^ 32] == -12345.5f ? 0 : sum;\n"
)
STAGED = kernel(
    """  __shared__ float tile[1024];
  const float own = i < n ? x[i] : 0;
  float sum = i < n ? y[i] : 0;
  for (int start = 0; start < n; start += 1024) {
    const int count = min(1024, n - start);
    __syncthreads();
#pragma unroll 16
    for (int j = threadIdx.x; j < count; j += blockDim.x) tile[j] = x[start + j];
    __syncthreads();
#pragma unroll 64
    for (int j = 0; j < count; j++) sum += own * tile[j];
  }
  if (i < n) y[i] = sum;
""",
    guard="",
)


def evolve(project, gpu_arch, sources):
    """Each source's fate and detail."""
    project.add("testing.cuh")
    project.write("app.cu", APPLICATION)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    project.passsearch("evolve", "--export-prompts", "files", "--width", len(sources))
    prompts = sorted((project.root / "files").iterdir())
    for prompt, source in zip(prompts, sources, strict=True):
        prompt.with_name(prompt.name.replace("prompt", "reply")).write_text(reply(source))
    print(project.passsearch("evolve", "--import-replies", "files", "--budget", "0.3s", "--trajectories", "t").stdout)
    steps = map(json.loads, (project.root / "t").read_text().splitlines())
    return [(step["fate"], step["detail"]) for step in steps if step["role"] == "rewrite"]


def test_bad_rewrites_are_turned_down(project, gpu_arch):
    expected = [
        *rewrites.SUBTLE.values(),
        (rewrites.OUT_OF_BOUNDS, "wrong", "differs"),
        (rewrites.HANGING, "hang", "no end"),
        (rewrites.HOST_CODE, "refused", ""),
    ]
    fates = evolve(project, gpu_arch, [source for source, _, _ in expected])
    assert [fate for fate, _ in fates] == [fate for _, fate, _ in expected]
    assert all(words in detail for (_, detail), (_, _, words) in zip(fates, expected, strict=True))
    assert "no rewrite" in project.passsearch("evolve", "--apply", status=1).stderr


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
@pytest.mark.parametrize(
    ("source", "tool"), [(READS_PAST_THE_END, "memcheck"), (RACING, "racecheck")], ids=["read", "race"]
)
def test_the_sanitizer_finds_what_no_result_shows(project, gpu_arch, source, tool):
    ((fate, detail),) = evolve(project, gpu_arch, [source])
    assert fate == "unsafe" and detail.startswith(tool)


def test_a_sound_rewrite_with_shared_memory_passes(project, gpu_arch):
    assert evolve(project, gpu_arch, [STAGED]) == [("ok", "")]
    assert "tuned" in project.passsearch("evolve").stdout.splitlines()[1]
