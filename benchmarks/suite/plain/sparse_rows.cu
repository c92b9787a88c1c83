// Sparse: a CSR matrix times a vector, with one thread a row.
#include "../suite.cuh"

__global__ void multiply(const int* starts, const int* columns, const double* values, const double* x, double* y, int rows) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  y[row] = 0;
  for (int k = starts[row]; k < starts[row + 1]; k++) y[row] += values[k] * x[columns[k]];
}

int main() {
  const int rows = 100000;
  std::vector<int> starts{0}, columns;
  for (int row = 0; row < rows; row++) {
    for (int k = 8 + 40 * uniform(); k > 0; k--) columns.push_back((row + int(2000 * uniform())) % rows);
    starts.push_back(columns.size());
  }
  int *device_starts = on_device(starts), *device_columns = on_device(columns);
  double *values = random_array<double>(columns.size()), *x = random_array<double>(rows), *y = random_array<double>(rows);
  for (int turn = 0; turn < 30; turn++) multiply<<<blocks_for(rows, 256), 256>>>(device_starts, device_columns, values, x, y, rows);
  print_checksum(y, rows);
}
