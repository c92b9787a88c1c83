// Ends in the way that its argument names, without waiting for its last kernel.
#include <malloc.h>

#include <atomic>
#include <string>

#include "testing.cuh"

static std::atomic<bool> is_short_of_memory;

// The recorder takes CUPTI's buffers from here.
extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return is_short_of_memory && size == 1 << 20 ? nullptr : memalign(alignment, size);
}

__global__ void first(float* y) { *y += 1; }
__global__ void last(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}

int main(int, char** words) {
  const std::string ending = words[1];
  float* y = filled<float>(1);
  first<<<1, 1>>>(y);
  is_short_of_memory = ending == "dropped";
  for (int turn = 0; is_short_of_memory && turn < 30000; ++turn) first<<<1, 1>>>(y);
  // About a quarter of a second, or ten seconds.
  last<<<1, 1>>>(ending == "endless" ? 20000000000 : 500000000);
  if (ending == "reset") CHECK(cudaDeviceReset());
}
