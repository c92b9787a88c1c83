import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import evolution
from benchmarks.projects import find_clang
from passsearch.evaluate.targets import find_targets
from passsearch.evolve.checks.sanitizer import Report, Sanitizer, find_sanitizer
from passsearch.evolve.source.compiler import RewriteCompiler
from tests.evolve import rewrites
from tests.evolve.rewrites import kernel, reply
from tests.project import compiler_command, link_flags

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
LAMBDA = """[=] __device__(int i) {
    if (i < n) for (int j = 0; j < 64; j++) y[i] += x[j];
  }"""
LAMBDA_APPLICATION = f"""#include "testing.cuh"
template <class F> __global__ void each(F f) {{ f(blockIdx.x * blockDim.x + threadIdx.x); }}
int main() {{
  int n = 4096;
  float *y = filled<float>(n), *x = filled<float>(n);
  const std::vector<float> ones(n, 1);
  CHECK(cudaMemcpy(x, ones.data(), n * sizeof(float), cudaMemcpyDefault));
  each<<<n / 64, 64>>>({LAMBDA});
  print_checksum("y", y, n);
}}
"""
SUMMING_LAMBDA = """[=] __device__(int i) {
    if (i >= n) return;
    float sum = y[i];
    for (int j = 0; j < 64; j++) sum += x[j];
    y[i] = sum;
  }"""
NEEDS_CLANG = pytest.mark.skipif(not find_clang(), reason="needs clang")


@pytest.fixture
def recorded(project, gpu_arch):
    project.add("testing.cuh")
    project.write("app.cu", APPLICATION)
    project.capture("app.cu", "-o", "app", arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    return project


def answer_prompts(project, sources, *command):
    """Returns the step of each source, and what evolve printed."""
    project.passsearch("evolve", "--export-prompts", "files", "--width", len(sources), *command)
    for prompt, source in zip(sorted((project.root / "files").iterdir()), sources, strict=True):
        prompt.with_name(prompt.name.replace("prompt", "reply")).write_text(reply(source))
    importing = ("--import-replies", "files", "--budget", "0.3s", "--trajectories", "t")
    printed = project.passsearch("evolve", *importing, *command).stdout
    steps = [step for step in map(json.loads, (project.root / "t").read_text().splitlines()) if "fate" in step]
    return steps, printed


def is_tuned(step, printed):
    return any(line.startswith(step["name"]) and line.endswith("tuned") for line in printed.splitlines())


def test_bad_rewrites_are_turned_down_and_a_sound_one_is_tuned(recorded):
    expected = [
        (STAGED, "ok", ""),
        *rewrites.SUBTLE.values(),
        (rewrites.OUT_OF_BOUNDS, "wrong", "differs"),
        (rewrites.HANGING, "hang", "no end"),
        (rewrites.HOST_CODE, "refused", ""),
    ]
    steps, printed = answer_prompts(recorded, [source for source, _, _ in expected])
    assert [step["fate"] for step in steps] == [fate for _, fate, _ in expected]
    assert all(words in step["detail"] for step, (_, _, words) in zip(steps, expected, strict=True))
    assert is_tuned(steps[0], printed)


@pytest.mark.parametrize("compiler", ["nvcc", pytest.param("clang", marks=NEEDS_CLANG)])
def test_a_lambda_is_rewritten_and_checked_on_other_inputs(project, gpu_arch, compiler):
    project.add("testing.cuh")
    project.write("app.cu", LAMBDA_APPLICATION)
    build = ("app.cu", "-o", "app", *(["--extended-lambda"] if compiler == "nvcc" else link_flags(compiler)))
    project.capture(*build, compiler=compiler, arch=gpu_arch)
    project.passsearch("record", "--", "./app")
    sources = SUMMING_LAMBDA, SUMMING_LAMBDA.replace("x[j]", "x[0]")
    (sound, faulty), printed = answer_prompts(project, sources, "--", *compiler_command(compiler, gpu_arch), *build)
    assert sound["fate"] == "ok" and is_tuned(sound, printed)
    assert faulty["fate"] == "wrong" and "scrambled" in faulty["detail"]


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_the_sanitizer_finds_what_no_result_shows(recorded, sandbox):
    (target,) = find_targets(recorded.inventory, None)
    compiler = RewriteCompiler(recorded.inventory, target.kernel, (), sandbox)
    assembler = compiler.original().assembler
    sanitizer = Sanitizer(find_sanitizer(assembler), recorded.workspace, assembler)

    def check(source):
        return sanitizer.check(compiler.alone(source), compiler.original(), target.samples[0].recording, [])

    with ThreadPoolExecutor() as pool:
        sound, reading, racing = pool.map(check, (STAGED, READS_PAST_THE_END, RACING))
    assert reading.finding.startswith("memcheck: Invalid")
    assert sound == Report("", "passed memcheck and racecheck") and racing.finding.startswith("racecheck")


def test_no_planted_fault_of_a_template_or_an_integer_kernel_passes(tmp_path, gpu_arch, library):
    evolution.measure_planted(tmp_path, gpu_arch, tmp_path / "results.json")
    summary = json.loads((tmp_path / "results.json").read_text())["summary"]
    assert summary["wrong_accepted"] == 0 and summary["planted"] >= 30
