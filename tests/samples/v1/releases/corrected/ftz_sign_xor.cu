#include <cstdio>

__global__ void flip(const float *in, float *out) {
  const float x = in[threadIdx.x];
  out[threadIdx.x] = x > 100.f ? 100.f : __uint_as_float(__float_as_uint(x) ^ 0x80000000u);
}

int main() {
  // 1.5, two denormals, and a NaN with a payload.
  unsigned bits[4] = {0x3fc00000, 0x00000123, 0x80400000, 0x7fc00abc};
  float *in, *out;
  cudaMalloc(&in, sizeof bits);
  cudaMalloc(&out, sizeof bits);
  cudaMemcpy(in, bits, sizeof bits, cudaMemcpyHostToDevice);
  // A thread's first launch may run the original.
  for (int turn = 0; turn < 2; ++turn) flip<<<1, 4>>>(in, out);
  cudaError_t status = cudaMemcpy(bits, out, sizeof bits, cudaMemcpyDeviceToHost);
  printf("%08x %08x %08x %08x %s\n", bits[0], bits[1], bits[2], bits[3], cudaGetErrorName(status));
}
