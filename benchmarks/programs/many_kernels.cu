// Fifteen kernels of about equal time. Each has two arrays of 100 MB of its own, so their recordings take 3 GB.
#include <cstdio>
#include <utility>

constexpr int kCount = 25000000, kBlock = 256, kGrid = (kCount + kBlock - 1) / kBlock;

template <int Kind>
__global__ void smooth(float* y, const float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i + 32 >= n) return;
  for (int j = 0; j < 16 + Kind; ++j) y[i] += x[i + j] * 0.125f;
}

// Noise, so that no chunk is spared as a duplicate or compressed.
__global__ void fill(float* data, int n, unsigned seed) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned bits = (i + seed * kCount) * 2654435761u;
  bits = (bits ^ bits >> 15) * 2246822519u;
  if (i < n) data[i] = (bits ^ bits >> 13) * 0x1p-32f;
}

template <int Kind>
bool run() {
  float* arrays[2];
  for (int which = 0; which < 2; ++which) {
    if (cudaMalloc(&arrays[which], kCount * sizeof(float))) return false;
    fill<<<kGrid, kBlock>>>(arrays[which], kCount, 2 * Kind + which);
  }
  for (int turn = 0; turn < 2; ++turn) smooth<Kind><<<kGrid, kBlock>>>(arrays[0], arrays[1], kCount);
  float first;
  if (cudaMemcpy(&first, arrays[0], sizeof first, cudaMemcpyDeviceToHost)) return false;
  std::printf("%a\n", first);
  return true;
}

template <int... Kinds>
bool run_all(std::integer_sequence<int, Kinds...>) {
  return (run<Kinds>() && ...);
}

int main() { return !run_all(std::make_integer_sequence<int, 15>()); }
