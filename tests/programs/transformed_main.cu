// Launches each of the kernels once, for the recordings in tests/samples/h100.
#include "testing.cuh"
#include "transformed.cu"

template <class T>
void run(void (*kernel)(T*, const T*, int, int), dim3 grid = 2, dim3 block = 64, int count = 1024) {
  T* out = filled<T>(count);
  kernel<<<grid, block>>>(out, filled<T>(count), 128, 7);
  print_checksum("out", out, count);
}

int main() {
  run(smooths, dim3(8, 4), dim3(16, 4), 128 * 128);
  for (auto kernel : {tables, exchanges}) run(kernel);
  for (auto kernel : {fuses, shares_single}) run(kernel);
  run(shares_double);
}
