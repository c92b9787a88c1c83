// Sparse: a CSR matrix times a vector, with one warp a row.
#include "../suite.cuh"

__global__ void multiply(const int* __restrict__ starts, const int* __restrict__ columns, const float* __restrict__ values,
                         const float* __restrict__ x, float* __restrict__ y, int rows) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float sum = 0;
  for (int k = starts[row] + lane, end = starts[row + 1]; k < end; k += 32) sum += values[k] * x[columns[k]];
  for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
  if (lane == 0) y[row] = sum;
}

int main() {
  const int rows = 40000;
  std::vector<int> starts{0}, columns;
  for (int row = 0; row < rows; row++) {
    for (int k = 40 + 160 * uniform(); k > 0; k--) columns.push_back((row + int(2000 * uniform())) % rows);
    starts.push_back(columns.size());
  }
  int *device_starts = on_device(starts), *device_columns = on_device(columns);
  float *values = random_array<float>(columns.size()), *x = random_array<float>(rows), *y = random_array<float>(rows);
  for (int turn = 0; turn < 30; turn++) multiply<<<blocks_for(rows, 8), 256>>>(device_starts, device_columns, values, x, y, rows);
  print_checksum(y, rows);
}
