// A tiled matrix product that reads one tile by rows and broadcasts the other. No layout can help it.
#include "../suite/suite.cuh"

constexpr int kTile = 32;

__global__ void product(float* c, const float* a, const float* b, int n) {
  __shared__ float left[kTile][kTile], right[kTile][kTile];
  const int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < n; start += kTile) {
    left[y][x] = a[row * n + start + x];
    right[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < kTile; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

int main() {
  const int n = 512;
  float *a = random_array<float>(n * n), *b = random_array<float>(n * n), *c = random_array<float>(n * n);
  for (int turn = 0; turn < 20; turn++) product<<<dim3(n / kTile, n / kTile), dim3(kTile, kTile)>>>(c, a, b, n);
  print_checksum(c, n * n);
}
