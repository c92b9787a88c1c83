// Runs and times the operation that the build names. Its launcher comes from the .mlir file or from the .cu file.
#include <cuda_runtime.h>

#include <algorithm>

#include "../suite/suite.cuh"

cudaError_t launch_product(float* c, float* a, float* b, cudaStream_t);
cudaError_t launch_convolution(float* out, float* in, float* weights, cudaStream_t);
cudaError_t launch_softmax(float* out, float* in, float* peaks, float* sums, cudaStream_t);

// Launches follow one another, as they do in Triton's graph.
template <class Launch>
void print_time(Launch launch) {
  constexpr int kRounds = 5, kLaunches = 20;
  cudaEvent_t start, end;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  float milliseconds[kRounds];
  for (float& round : milliseconds) {
    check(launch());
    check(cudaEventRecord(start));
    for (int turn = 0; turn < kLaunches; turn++) check(launch());
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&round, start, end));
  }
  std::sort(milliseconds, milliseconds + kRounds);
  std::printf("microseconds %.2f\n", 1000 * milliseconds[kRounds / 2] / kLaunches);
}

int main() {
#if defined(PRODUCT)
  const size_t count = 2048 * 2048;
  float *out = random_array<float>(count), *a = random_array<float>(count), *b = random_array<float>(count);
  print_time([&] { return launch_product(out, a, b, nullptr); });
#elif defined(CONVOLUTION)
  const size_t count = 16 * 64 * 56 * 56;
  float *out = random_array<float>(count), *in = random_array<float>(16 * 64 * 58 * 58);
  float* weights = random_array<float>(64 * 64 * 3 * 3, -1, 1);
  print_time([&] { return launch_convolution(out, in, weights, nullptr); });
#elif defined(SOFTMAX)
  const size_t rows = 8192, count = rows * 1024;
  float *out = random_array<float>(count), *in = random_array<float>(count, -4, 4);
  float *peaks = random_array<float>(rows), *sums = random_array<float>(rows);
  print_time([&] { return launch_softmax(out, in, peaks, sums, nullptr); });
#endif
  print_checksum(out, count);
}
