// A histogram with one global atomic for each element.
#include "../suite/suite.cuh"

__global__ void histogram(unsigned* bins, const unsigned* in) {
  atomicAdd(bins + (in[blockIdx.x * 256 + threadIdx.x] >> 8 & 255), 1);
}

int main() {
  const int n = 1 << 24;
  unsigned *in = random_array<unsigned>(n, 0, 1 << 30), *bins = random_array<unsigned>(256, 0, 0);
  for (int turn = 0; turn < 5; turn++) histogram<<<n / 256, 256>>>(bins, in);
  print_checksum(bins, 256);
}
