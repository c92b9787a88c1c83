// A work-efficient prefix sum of each block's values. Its strides double at every level of the tree.
#include "../suite/suite.cuh"

constexpr int kThreads = 512, kValues = 2 * kThreads;

__global__ void scan(unsigned* out, const unsigned* in) {
  __shared__ unsigned sums[kValues];
  const int t = threadIdx.x, start = blockIdx.x * kValues;
  sums[t] = in[start + t];
  sums[t + kThreads] = in[start + t + kThreads];
  for (int stride = 1; stride < kValues; stride *= 2) {
    __syncthreads();
    const int right = stride * (2 * t + 2) - 1;
    if (right < kValues) sums[right] += sums[right - stride];
  }
  if (t == 0) sums[kValues - 1] = 0;
  for (int stride = kThreads; stride > 0; stride /= 2) {
    __syncthreads();
    const int right = stride * (2 * t + 2) - 1;
    if (right < kValues) {
      const unsigned left = sums[right - stride];
      sums[right - stride] = sums[right];
      sums[right] += left;
    }
  }
  __syncthreads();
  out[start + t] = sums[t];
  out[start + t + kThreads] = sums[t + kThreads];
}

int main() {
  const int count = 1 << 22;
  unsigned *in = random_array<unsigned>(count, 0, 1000), *out = random_array<unsigned>(count);
  for (int turn = 0; turn < 20; turn++) scan<<<count / kValues, kThreads>>>(out, in);
  print_checksum(out, count);
}
