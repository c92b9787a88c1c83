// A matrix product, with one thread for each element and its sum in memory.
#include "../suite/suite.cuh"

__global__ void product(float* c, const float* a, const float* b, int n) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < n && j < n) {
    c[i * n + j] = 0;
    for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
  }
}

int main() {
  const int n = 2048;
  float *a = random_array<float>(n * n), *b = random_array<float>(n * n), *c = random_array<float>(n * n);
  for (int turn = 0; turn < 5; turn++) product<<<dim3(n / 32, n / 8), dim3(32, 8)>>>(c, a, b, n);
  print_checksum(c, n * n);
}
