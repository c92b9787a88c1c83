#include <cstdio>

__device__ int from_opposite(int own) {
  __shared__ int held[64];
  held[threadIdx.x] = own;
  __syncthreads();
  return held[63 - threadIdx.x];
}

// One test stands before the call and after it. The edge of the data runs through a warp.
__global__ void turn(const int *from, int *to, int n) {
  const int i = threadIdx.x, opposite = from_opposite(i < n ? from[i] : 7);
  if (i < n) to[i] = opposite;
}

int main() {
  int *from, *to, numbers[64] = {};
  for (int i = 0; i < 64; ++i) numbers[i] = 100 + i;
  cudaMalloc(&from, sizeof numbers), cudaMalloc(&to, sizeof numbers);
  cudaMemcpy(from, numbers, sizeof numbers, cudaMemcpyHostToDevice);
  turn<<<1, 64>>>(from, to, 40);
  cudaError_t status = cudaMemcpy(numbers, to, 40 * sizeof(int), cudaMemcpyDeviceToHost);
  printf("%d %d %d %s\n", numbers[0], numbers[24], numbers[39], cudaGetErrorName(status));
}
