// The textbook tiled product, with one thread for each element.
#include "../suite/suite.cuh"

__global__ void tiled(float* c, const float* a, const float* b, int n) {
  __shared__ float left[32][32], right[32][32];
  const int x = threadIdx.x, y = threadIdx.y, j = blockIdx.x * 32 + x, i = blockIdx.y * 32 + y;
  float sum = 0;
  for (int start = 0; start < n; start += 32) {
    left[y][x] = a[i * n + start + x], right[y][x] = b[(start + y) * n + j];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 32; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[i * n + j] = sum;
}

int main() {
  const int n = 2048;
  float *a = random_array<float>(n * n), *b = random_array<float>(n * n), *c = random_array<float>(n * n);
  for (int turn = 0; turn < 5; turn++) tiled<<<dim3(n / 32, n / 32), dim3(32, 32)>>>(c, a, b, n);
  print_checksum(c, n * n);
}
