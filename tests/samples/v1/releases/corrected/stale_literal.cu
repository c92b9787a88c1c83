#include <cassert>
#include <cstdio>

__global__ void spell(char *text, unsigned value) {
  const char *digits = "0123456789abcdef";
  assert(threadIdx.x < 8);
  text[threadIdx.x] = digits[value >> (28 - 4 * threadIdx.x) & 15];
}

int main() {
  char *text, result[9] = {};
  cudaMalloc(&text, 8);
  // A thread's first launch may run the original.
  for (int turn = 0; turn < 2; ++turn) spell<<<1, 8>>>(text, 0xc0ffee42);
  cudaError_t status = cudaMemcpy(result, text, 8, cudaMemcpyDeviceToHost);
  printf("%s %s\n", result, cudaGetErrorName(status));
}
