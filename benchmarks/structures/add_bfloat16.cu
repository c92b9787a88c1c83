// A sum of two arrays, in which a thread moves only two bytes at a time.
#include <cuda_bf16.h>

#include "../suite/suite.cuh"

using Number = __nv_bfloat16;

__global__ void add(Number* __restrict__ c, const Number* __restrict__ a, const Number* __restrict__ b) {
  const size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
  c[i] = Number(float(a[i]) + float(b[i]));
}

int main() {
  const int n = 1 << 27;
  Number *a = random_array<Number>(n), *b = random_array<Number>(n), *c = random_array<Number>(n);
  for (int turn = 0; turn < 20; turn++) add<<<n / 256, 256>>>(c, a, b);
  print_checksum(c, n);
}
