// Dense algebra: the Gram matrix of a set of samples.
#include "../suite.cuh"

__global__ void gram(const double* samples, double* result, int features, int count) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= features || column >= features) return;
  result[row * features + column] = 0;
  for (int s = 0; s < count; s++)
    result[row * features + column] += samples[s * features + row] * samples[s * features + column];
}

int main() {
  const int features = 600, count = 500;
  double *samples = random_array<double>(features * count, -1, 1), *result = random_array<double>(features * features);
  const dim3 grid(blocks_for(features, 16), blocks_for(features, 16));
  for (int turn = 0; turn < 20; turn++) gram<<<grid, dim3(16, 16)>>>(samples, result, features, count);
  print_checksum(result, features * features);
}
