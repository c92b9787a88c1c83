// Shared by the GPU test programs.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                     \
  if (const int status = int(call)) {                                   \
    std::fprintf(stderr, "line %d: CUDA error %d\n", __LINE__, status); \
    std::exit(1);                                                       \
  }

// Numbers from 0.25 to 4.25, or integers up to 1000.
template <class T>
T* fill(T* array, size_t count) {
  static uint64_t state = 1;
  std::vector<T> host(count);
  for (T& value : host) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    const double unit = (state >> 11) / 9007199254740992.0;
    value = T(0.5) != T(0) ? T(0.25 + 4 * unit) : T(1000 * unit);
  }
  CHECK(cudaMemcpy(array, host.data(), count * sizeof(T), cudaMemcpyDefault));
  CHECK(cudaDeviceSynchronize());
  return array;
}

template <class T>
T* filled(size_t count) {
  T* array;
  CHECK(cudaMalloc(&array, count * sizeof(T)));
  return fill(array, count);
}

template <class T>
void print_checksum(const char* name, const T* array, size_t count) {
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  std::vector<unsigned char> bytes(count * sizeof(T));
  CHECK(cudaMemcpy(bytes.data(), array, bytes.size(), cudaMemcpyDefault));
  uint64_t checksum = 0;
  for (const unsigned char byte : bytes) checksum = checksum * 1099511628211u + byte;
  std::printf("%s %016llx\n", name, static_cast<unsigned long long>(checksum));
}

// Runs statements on the array `out`, then prints the checksum of its first `n` numbers.
#define CASE(name, y, ...)         \
  {                                \
    float* out = y;                \
    __VA_ARGS__;                   \
    print_checksum(#name, out, n); \
  }
