#include <cstdio>

// Indices start at 1, as in Fortran: the caller passes each array less one element.
__global__ void advance(const int *from, int *to) {
  to[1] = from[1] + from[2] / 20;
  to[2] = from[2];
}

int main() {
  const int n = 128;
  int *before = nullptr, *x = nullptr;
  // Small allocations follow one another, as a rule from the first.
  for (int tries = 0; tries < 64 && (!before || before + n != x); ++tries) {
    before = x;
    cudaMalloc(&x, n * sizeof(int));
  }
  int start[3] = {10, 20, 30}, result[3] = {};
  // A thread's first launch may run the original.
  for (int turn = 0; turn < 2; ++turn) {
    cudaMemcpy(x, start, sizeof start, cudaMemcpyHostToDevice);
    advance<<<1, 1>>>(x - 1, (x + 1) - 1);
  }
  cudaError_t status = cudaMemcpy(result, x, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d %d %d adjacent=%d %s\n", result[0], result[1], result[2], before + n == x, cudaGetErrorName(status));
}
