// A gather through a table of pointers, all in one arena.
#include "testing.cuh"

__constant__ int shift;

__global__ void gathers(float* y, const float* const* table, const int* indices) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] += table[0][indices[i] + shift];
}

int main() {
  constexpr int n = 1024, apart = 100 << 20, shifted = 1 << 16;
  char* arena;
  CHECK(cudaMalloc(&arena, 5 * apart));
  float *y = fill(reinterpret_cast<float*>(arena + apart), n), *x = reinterpret_cast<float*>(arena + 2 * apart);
  fill(x + shifted, n);
  CHECK(cudaMemcpy(arena + 3 * apart, &x, sizeof x, cudaMemcpyDefault));
  CHECK(cudaMemcpyToSymbol(shift, &shifted, sizeof shifted));
  gathers<<<n / 64, 64>>>(y, reinterpret_cast<float**>(arena + 3 * apart), fill(reinterpret_cast<int*>(arena + 4 * apart), n));
  print_checksum("gathers", y, n);
}
