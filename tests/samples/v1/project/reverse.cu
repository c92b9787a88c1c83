#ifndef TILE
#define TILE 64
#endif

__global__ void reverse(float* y, const float* x, int n) {
  extern __shared__ float staged[];
  const int i = blockIdx.x * TILE + threadIdx.x;
  staged[threadIdx.x] = x[i];
  __syncthreads();
  y[n - (blockIdx.x + 1) * TILE + threadIdx.x] = staged[TILE - 1 - threadIdx.x];
}
