// Launches the MLIR kernel that the build names.
#include <cuda_runtime.h>

#include "../suite/suite.cuh"

constexpr int kTurns = 10;

#if defined(PRODUCT)
#include "product.mlir.h"
int main() {
  const int n = 1024;
  float *a = random_array<float>(n * n), *b = random_array<float>(n * n), *c = random_array<float>(n * n);
  for (int turn = 0; turn < kTurns; turn++) check(launch_product(dim3(n / 64, n / 8 / 4), dim3(64, 4), c, a, b));
  print_checksum(c, n * n);
}
#elif defined(BLUR)
#include "blur.mlir.h"
int main() {
  const int n = 2048;
  float *in = random_array<float>((n + 8) * (n + 8)), *weights = random_array<float>(81), *out = random_array<float>(n * n);
  for (int turn = 0; turn < kTurns; turn++) check(launch_blur(dim3(n / 64, n / 8 / 4), dim3(64, 4), out, in, weights));
  print_checksum(out, n * n);
}
#elif defined(MOMENTS)
#include "moments.mlir.h"
int main() {
  const int columns = 131072;
  float* table = random_array<float>(128 * columns);
  float *sums = random_array<float>(columns), *squares = random_array<float>(columns), *peaks = random_array<float>(columns);
  for (int turn = 0; turn < kTurns; turn++) check(launch_moments(columns / 256, 256, sums, squares, peaks, table));
  for (const float* result : {sums, squares, peaks}) print_checksum(result, columns);
}
#elif defined(CENTROIDS)
#include "centroids.mlir.h"
int main() {
  const int count = 131072;
  float *points = random_array<float>(96 * count), *centres = random_array<float>(32 * 96), *out = random_array<float>(32 * count);
  for (int turn = 0; turn < kTurns; turn++) check(launch_centroids(count / 256, 256, out, points, centres));
  print_checksum(out, 32 * count);
}
#elif defined(ACTIVATION)
#include "activation.mlir.h"
int main() {
  const int rows = 524288;
  float *in = random_array<float>(16 * rows, -1, 1), *bias = random_array<float>(16), *out = random_array<float>(16 * rows);
  for (int turn = 0; turn < kTurns; turn++) check(launch_activation(rows / 256, 256, out, in, bias, 1.5f));
  print_checksum(out, 16 * rows);
}
#elif defined(ROW_SUMS)
#include "row_sums.mlir.h"
int main() {
  float *table = random_array<float>(2048 * 4096), *sums = random_array<float>(2048);
  for (int turn = 0; turn < kTurns; turn++) check(launch_row_sums(2048, 128, sums, table));
  print_checksum(sums, 2048);
}
#endif
