// Dense algebra: a matrix product with shared-memory tiles and a 4x4 register tile.
#include "../suite.cuh"

constexpr int kTile = 64, kDepth = 16;

__global__ void __launch_bounds__(256) multiply(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int n) {
  __shared__ float left[kDepth][kTile + 4], right[kDepth][kTile];
  const int tx = threadIdx.x % 16, ty = threadIdx.x / 16, row = blockIdx.y * kTile, column = blockIdx.x * kTile;
  float sums[4][4] = {};
  for (int start = 0; start < n; start += kDepth) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const int e = threadIdx.x + 256 * part;
      left[e % kDepth][e / kDepth] = a[(row + e / kDepth) * n + start + e % kDepth];
      right[e / kTile][e % kTile] = b[(start + e / kTile) * n + column + e % kTile];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kDepth; ++k)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += left[k][4 * ty + i] * right[k][4 * tx + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) c[(row + 4 * ty + i) * n + column + 4 * tx + j] = sums[i][j];
}

int main() {
  const int n = 1024;
  float *a = random_array<float>(n * n), *b = random_array<float>(n * n), *c = random_array<float>(n * n);
  for (int turn = 0; turn < 20; turn++) multiply<<<dim3(n / kTile, n / kTile), 256>>>(a, b, c, n);
  print_checksum(c, n * n);
}
