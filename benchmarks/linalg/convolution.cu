// As convolution.mlir, with a thread for each element.
constexpr int kImages = 16, kChannels = 64, kFilters = 64, kSize = 56, kPadded = kSize + 2;

__global__ void convolution(float* out, const float* in, const float* weights) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  const int plane = blockIdx.z * blockDim.z + threadIdx.z, n = plane / kFilters, f = plane % kFilters;
  if (x >= kSize) return;
  float sum = 0;
  for (int c = 0; c < kChannels; c++)
    for (int i = 0; i < 3; i++)
      for (int j = 0; j < 3; j++)
        sum += in[((n * kChannels + c) * kPadded + y + i) * kPadded + x + j] * weights[((f * kChannels + c) * 3 + i) * 3 + j];
  out[(plane * kSize + y) * kSize + x] = sum;
}

cudaError_t launch_convolution(float* out, float* in, float* weights, cudaStream_t stream) {
  convolution<<<dim3(2, kSize / 8, kImages * kFilters), dim3(32, 8), 0, stream>>>(out, in, weights);
  return cudaGetLastError();
}
