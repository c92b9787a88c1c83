// Launches one kernel on so many gigabytes, and prints the process's peak resident megabytes.
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void count(unsigned* data, size_t stride) { data[threadIdx.x * stride] += 1; }

int main(int, char** words) {
  const size_t bytes = std::atoll(words[1]) * 1000000000, mebibyte = 1 << 20;
  char* data;
  if (cudaMalloc(&data, bytes) || cudaMemset(data, 0, bytes)) return 1;
  // Every chunk differs, so that none is spared as a duplicate.
  std::vector<size_t> marks(bytes / mebibyte);
  for (size_t index = 0; index < marks.size(); ++index) marks[index] = index;
  if (cudaMemcpy2D(data, mebibyte, marks.data(), 8, 8, marks.size(), cudaMemcpyHostToDevice)) return 1;
  count<<<1, 100>>>(reinterpret_cast<unsigned*>(data), bytes / 400);
  if (cudaDeviceSynchronize()) return 1;
  rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  std::printf("%.1f\n", usage.ru_maxrss / 1000.0);
}
