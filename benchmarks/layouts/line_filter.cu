// A recursive filter along short lines of doubles. Lines are loaded together, and each thread then runs along one.
#include "../suite/suite.cuh"

constexpr int kLines = 64, kLength = 32;

__global__ void smooth(double* out, const double* in, double decay) {
  __shared__ double lines[kLines][kLength];
  const int start = blockIdx.x * kLines * kLength;
  for (int i = threadIdx.x; i < kLines * kLength; i += kLines) lines[i / kLength][i % kLength] = in[start + i];
  __syncthreads();
  double* line = lines[threadIdx.x];
  for (int i = 1; i < kLength; i++) line[i] += decay * line[i - 1];
  for (int i = kLength - 2; i >= 0; i--) line[i] += decay * line[i + 1];
  __syncthreads();
  for (int i = threadIdx.x; i < kLines * kLength; i += kLines) out[start + i] = lines[i / kLength][i % kLength];
}

int main() {
  const int count = 1 << 22;
  double *in = random_array<double>(count), *out = random_array<double>(count);
  for (int turn = 0; turn < 20; turn++) smooth<<<count / (kLines * kLength), kLines>>>(out, in, 0.4);
  print_checksum(out, count);
}
