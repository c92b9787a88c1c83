// Prints the host's microseconds for one launch: the median over batches that are too short to fill the queue.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

__global__ void triad(float* a, const float* b, const float* c) { a[threadIdx.x] = b[threadIdx.x] + 3 * c[threadIdx.x]; }

int main() {
  float* arrays[3];
  for (float*& array : arrays) cudaMalloc(&array, 1000), cudaMemset(array, 1, 1000);
  const int batch = 200;
  std::vector<double> times;
  for (int round = 0; round < 501; ++round) {
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < batch; ++index) triad<<<1, 32>>>(arrays[0], arrays[1], arrays[2]);
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / batch);
  }
  std::sort(times.begin(), times.end());
  std::printf("%.3f\n", times[times.size() / 2]);
  return cudaDeviceSynchronize() != cudaSuccess;
}
