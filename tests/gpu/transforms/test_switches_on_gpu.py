import json

import pytest

pytestmark = pytest.mark.gpu

APPLICATION = """
#include "testing.cuh"
__global__ void optional(float* out, const float* a, const float* bias, bool negates, float beta) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = a[i];
  if (bias) v += bias[i];
  if (beta != 0) v += out[i] / beta;
  out[i] = negates ? 1 - v : v;
}
__global__ void turned(float* out, const float* a) {
  extern __shared__ float square[];
  const int i = (blockIdx.y * blockDim.y + threadIdx.y) * 32 + threadIdx.x;
  square[threadIdx.y * 32 + threadIdx.x] = a[i];
  __syncthreads();
  out[i] = square[threadIdx.x * 32 + threadIdx.y];
}
__global__ void crowded(unsigned* out, const unsigned* a, int turns) {
  unsigned own[48];
#pragma unroll
  for (int j = 0; j < 48; ++j) own[j] = a[threadIdx.x + 64 * j];
  for (int turn = 0; turn < turns; ++turn)
#pragma unroll
    for (int j = 0; j < 48; ++j) own[j] = own[j] * own[(j + 7) % 48] + turn;
#pragma unroll
  for (int j = 0; j < 48; ++j) out[threadIdx.x + 64 * j] = own[j];
}
int main() {
  const int n = 4096;
  const float *a = filled<float>(n), *bias = filled<float>(n);
  CASE(fixed, filled<float>(n), optional<<<n / 64, 64>>>(out, a, nullptr, true, 0));
  CASE(small, filled<float>(n), optional<<<9, 64>>>(out, a, nullptr, true, 0));
  CASE(biased, filled<float>(n), optional<<<n / 64, 64>>>(out, a, bias, true, 0));
  CASE(kept, filled<float>(n), optional<<<n / 64, 64>>>(out, a, nullptr, false, 0));
  CASE(added, filled<float>(n), optional<<<n / 64, 64>>>(out, a, nullptr, true, 3));
  for (const int bytes : {4096, 8192})
    CASE(turned, filled<float>(n), turned<<<dim3(1, 3), dim3(32, 32), bytes>>>(out, a));
  unsigned* mixed = filled<unsigned>(n);
  crowded<<<1, 64>>>(mixed, filled<unsigned>(n), 5);
  print_checksum("crowded", mixed, n);
}
"""
STEPS = {
    "optional": "null:parameter=2 flag:parameter=3,value=true float:parameter=4,size=4,value=0 large-grids:blocks=10",
    "turned": "block:x=32,y=32 static-shared:size=4096 jam:y=2,block=32x32x1",
    "crowded": "block:x=64 bounds:max-registers=32 spill-to-shared",
}


def build(project, arch):
    project.add("testing.cuh")
    project.write("app.cu", APPLICATION)
    project.capture("app.cu", "-o", "plain", arch=arch)
    for name, steps in STEPS.items():
        project.passsearch("pin", f"^{name}$", *(f"--step={step}" for step in steps.split()))
    project.release("app.cu", "-o", "tuned", arch=arch, env={"PASSSEARCH_STRICT": "1"})


def test_switches_and_shared_memory_steps_run_where_they_hold_with_the_same_output(project, gpu_arch):
    build(project, gpu_arch)
    result = json.loads(project.passsearch("verify", "--json", "--plain", "./plain", "--", "./tuned").stdout)
    assert sorted((k["launches"], k["variant_launches"]) for k in result["kernels"]) == [(1, 1), (2, 1), (5, 1)]
