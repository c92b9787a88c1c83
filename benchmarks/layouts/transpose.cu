// The textbook tiled transpose. With -DPADDING=1 it is the version that is padded by hand.
#include "../suite/suite.cuh"

#ifndef PADDING
#define PADDING 0
#endif

__global__ void transpose(float* out, const float* in, int n) {
  __shared__ float tile[32][32 + PADDING];
  const int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = in[(top + threadIdx.y + j) * n + left + threadIdx.x];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + threadIdx.y + j) * n + top + threadIdx.x] = tile[threadIdx.x][threadIdx.y + j];
}

int main() {
  const int n = 4096;
  float *in = random_array<float>(n * n), *out = random_array<float>(n * n);
  for (int turn = 0; turn < 20; turn++) transpose<<<dim3(n / 32, n / 32), dim3(32, 8)>>>(out, in, n);
  print_checksum(out, n * n);
}
