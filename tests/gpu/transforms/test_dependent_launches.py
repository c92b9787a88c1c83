import itertools
import json

import pytest

from passsearch.formats.capture import capability
from passsearch.formats.kernel_names import bare_name
from tests.emulate.bench import Call
from tests.transforms.dependent import CASES, SIZES
from tests.transforms.restructured import builds_of, recipe_for

pytestmark = pytest.mark.gpu

APPLICATION = """
#include "dependent.cu"
#include "testing.cuh"
// It lets the next kernel start long before it writes, so a thread that did not wait would read the old numbers.
__global__ void late(float* in, int n) {
  cudaTriggerProgrammaticLaunchCompletion();
  for (const long long start = clock64(); clock64() - start < 2000000;) continue;
  if (INDEX < n) in[INDEX] += 1;
}
void run(const char* name, void (*kernel)(float*, const float*, int), int n) {
  float *out = filled<float>(n), *in = filled<float>(n);
  cudaLaunchAttribute attribute{cudaLaunchAttributeProgrammaticStreamSerialization};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t launch{dim3((n + 63) / 64), dim3(64), 0, 0, &attribute, 1};
  // The second time, nothing is left to load between the launches.
  for (int turn = 0; turn < 2; ++turn) {
    late<<<launch.gridDim, launch.blockDim>>>(in, n);
    CHECK(cudaLaunchKernelEx(&launch, kernel, out, in, n));
  }
  print_checksum(name, out, n);
}
int main() {
%s
}
"""


def build(project, pinned, arch):
    project.add("testing.cuh")
    project.add("dependent.cu")
    launches = (f'  run("{name}", {name}, {n});' for name, n in itertools.product(pinned, SIZES))
    project.write("app.cu", APPLICATION % "\n".join(launches))
    project.capture("app.cu", "-o", "plain", arch=arch)
    for name, steps in pinned.items():
        project.pin(f"^{name}$", **recipe_for(Call(()), steps).model_dump(exclude_defaults=True))
    project.release("app.cu", "-o", "tuned", arch=arch, env={"PASSSEARCH_STRICT": "1"})


@pytest.mark.parametrize("pinned", builds_of(CASES))
def test_a_variant_that_starts_early_reads_what_the_kernel_before_writes(project, gpu_arch, pinned):
    if capability(gpu_arch) < 90:
        pytest.skip("programmatic dependencies need sm_90")
    build(project, pinned, gpu_arch)
    assert project.run("./tuned").stdout == project.run("./plain").stdout
    result = json.loads(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned").stdout)
    kernels = {bare_name(kernel["name"]): kernel for kernel in result["kernels"]}
    assert [kernels[name]["variant_launches"] for name in pinned] == [2 * len(SIZES)] * len(pinned)
    # Their waiting is no part of their own time.
    assert sum(kernels[name]["release_us"] for name in pinned) < kernels["late"]["release_us"] / 4
