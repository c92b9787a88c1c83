#include <cstdio>

extern "C" __global__ void add(const float *a, const float *b, float *sum) {
  sum[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}

int main() {
  float host[3] = {1.f, 2.f, 0.f}, *data;
  cudaMalloc(&data, sizeof host);
  cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice);
  // A thread's first launch may run the original.
  for (int turn = 0; turn < 2; ++turn) add<<<1, 1>>>(data, data + 1, data + 2);
  cudaError_t status = cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g %s\n", host[2], cudaGetErrorName(status));
}
