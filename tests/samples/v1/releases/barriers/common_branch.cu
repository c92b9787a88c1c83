__device__ int from_opposite(int own) {
  __shared__ int held[64];
  held[threadIdx.x] = own;
  __syncthreads();
  return held[63 - threadIdx.x];
}

// All threads of a block take one side.
__global__ void turn_all(const int *from, int *to, int n) {
  const int i = threadIdx.x, opposite = from_opposite(n > 0 ? from[i] : 7);
  if (n > 0) to[i] = opposite;
}
