// Stencil: a fourth-order wave equation, with coalesced rows.
#include "../suite.cuh"

__global__ void step(const float* __restrict__ now, float* __restrict__ other, const float* __restrict__ speed, int n) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * n + x;
  if (x < 2 || y < 2 || x >= n - 2 || y >= n - 2) return;
  const float near = now[i - 1] + now[i + 1] + now[i - n] + now[i + n];
  const float far = now[i - 2] + now[i + 2] + now[i - 2 * n] + now[i + 2 * n];
  other[i] = 2 * now[i] - other[i] + speed[i] * (16 * near - far - 60 * now[i]);
}

int main() {
  const int n = 2048;
  float *fields[] = {random_array<float>(n * n), random_array<float>(n * n)}, *speed = random_array<float>(n * n, 0.001, 0.01);
  for (int turn = 0; turn < 50; turn++) step<<<dim3(n / 64, n / 4), dim3(64, 4)>>>(fields[turn % 2], fields[1 - turn % 2], speed, n);
  print_checksum(fields[0], n * n);
}
