// Reduction and neural network: layer normalisation, with one block a row and warp shuffles.
#include "../suite.cuh"

__device__ float block_sum(float value) {
  __shared__ float partial[8];
  for (int offset = 16; offset; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  __syncthreads();
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  float total = 0;
  for (const float part : partial) total += part;
  return total;
}

__global__ void __launch_bounds__(256) normalise(const float* __restrict__ input, const float* __restrict__ scale,
                                                 const float* __restrict__ shift, float* __restrict__ output, int width) {
  const float* row = input + size_t(blockIdx.x) * width;
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += 256) sum += row[i];
  const float mean = block_sum(sum) / width;
  for (int i = threadIdx.x; i < width; i += 256) squares += (row[i] - mean) * (row[i] - mean);
  const float inverse = rsqrtf(block_sum(squares) / width + 1e-5f);
  for (int i = threadIdx.x; i < width; i += 256) output[size_t(blockIdx.x) * width + i] = (row[i] - mean) * inverse * scale[i] + shift[i];
}

int main() {
  const int rows = 2048, width = 2048;
  float *input = random_array<float>(rows * width, -2, 2), *output = random_array<float>(rows * width);
  float *scale = random_array<float>(width), *shift = random_array<float>(width);
  for (int turn = 0; turn < 30; turn++) normalise<<<rows, 256>>>(input, scale, shift, output, width);
  print_checksum(output, rows * width);
}
