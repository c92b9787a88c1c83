#include <cstdio>

constexpr int N = 64;

__global__ void blend(const float *in, float *out) {
  const int i = threadIdx.x;
  const float *planes[2] = {in, in + N};
  out[i] = 2.f * in[i];
  float sum = 0.f;
  for (int k = 0; k < 2; ++k) sum += planes[k][i];
  out[i] = sum;
}

int main() {
  float host[2 * N], result = 0, *pool;
  for (int i = 0; i < 2 * N; ++i) host[i] = i < N ? 1.f : 100.f;
  cudaMalloc(&pool, sizeof host);
  // A thread's first launch may run the original.
  for (int turn = 0; turn < 2; ++turn) {
    cudaMemcpy(pool, host, sizeof host, cudaMemcpyHostToDevice);
    blend<<<1, N>>>(pool, pool + N);
  }
  cudaError_t status = cudaMemcpy(&result, pool + N, sizeof result, cudaMemcpyDeviceToHost);
  printf("%g %s\n", result, cudaGetErrorName(status));
}
