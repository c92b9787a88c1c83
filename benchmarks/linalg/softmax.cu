// As softmax.mlir, with a warp for each row. So it adds in another order.
constexpr int kRows = 8192, kColumns = 1024, kOwn = kColumns / 32;

__global__ void softmax(float* out, const float* in, float* peaks, float* sums) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, first = row * kColumns + threadIdx.x;
  float values[kOwn], peak = -INFINITY, sum = 0;
  for (int j = 0; j < kOwn; j++) peak = fmaxf(peak, values[j] = in[first + 32 * j]);
  for (int lanes = 16; lanes; lanes /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, lanes));
  for (int j = 0; j < kOwn; j++) sum += values[j] = expf(values[j] - peak);
  for (int lanes = 16; lanes; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  for (int j = 0; j < kOwn; j++) out[first + 32 * j] = values[j] / sum;
  if (!threadIdx.x) peaks[row] = peak, sums[row] = sum;
}

cudaError_t launch_softmax(float* out, float* in, float* peaks, float* sums, cudaStream_t stream) {
  softmax<<<kRows / 4, dim3(32, 4), 0, stream>>>(out, in, peaks, sums);
  return cudaGetLastError();
}
