#include <cfloat>
#include <cstdio>
#include <vector>

// Rounds to the nearest integer. A negative input has no result, which FLT_MAX stands for.
__global__ void snap(const float *in, float *out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] < 0.f ? FLT_MAX : (in[i] + 12582912.f) - 12582912.f;
}

int main() {
  const int n = 1 << 20;
  std::vector<float> host(n, 1.25f);
  host[0] = -1.f;
  float *in, *out;
  cudaMalloc(&in, n * sizeof(float));
  cudaMalloc(&out, n * sizeof(float));
  cudaMemcpy(in, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
  for (int turn = 0; turn < 30; ++turn) snap<<<n / 256, 256>>>(in, out);
  cudaError_t status = cudaMemcpy(host.data(), out, n * sizeof(float), cudaMemcpyDeviceToHost);
  printf("%g %g %s\n", host[0], host[1], cudaGetErrorName(status));
}
