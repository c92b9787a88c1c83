// As product.mlir, with a thread for each element.
constexpr int kSize = 2048;

__global__ void product(float* c, const float* a, const float* b) {
  const int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * blockDim.y + threadIdx.y;
  float sum = 0;
  for (int k = 0; k < kSize; k++) sum += a[i * kSize + k] * b[k * kSize + j];
  c[i * kSize + j] = sum;
}

cudaError_t launch_product(float* c, float* a, float* b, cudaStream_t stream) {
  product<<<dim3(kSize / 32, kSize / 8), dim3(32, 8), 0, stream>>>(c, a, b);
  return cudaGetLastError();
}
