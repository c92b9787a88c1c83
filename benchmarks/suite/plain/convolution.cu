// Neural network: a direct 3x3 convolution with a bias and a ReLU.
#include "../suite.cuh"

__global__ void convolve(const float* input, const float* weights, const float* bias, float* output, int channels, int size) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, filter = blockIdx.z;
  if (x >= size || y >= size) return;
  float sum = bias[filter];
  for (int c = 0; c < channels; c++)
    for (int dy = 0; dy < 3; dy++)
      for (int dx = 0; dx < 3; dx++)
        sum += input[(c * (size + 2) + y + dy) * (size + 2) + x + dx] * weights[((filter * channels + c) * 3 + dy) * 3 + dx];
  output[(filter * size + y) * size + x] = fmaxf(sum, 0);
}

int main() {
  const int channels = 64, size = 56;
  float *input = random_array<float>(channels * (size + 2) * (size + 2)), *bias = random_array<float>(channels);
  float *weights = random_array<float>(channels * channels * 9, -1, 1), *output = random_array<float>(channels * size * size);
  const dim3 grid(blocks_for(size, 16), blocks_for(size, 16), channels);
  for (int turn = 0; turn < 30; turn++) convolve<<<grid, dim3(16, 16)>>>(input, weights, bias, output, channels, size);
  print_checksum(output, channels * size * size);
}
