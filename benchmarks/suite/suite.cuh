// Shared by the suite's programs: seeded inputs, and a checksum of every bit of a result.
#pragma once
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

// From 0 up to 1.
inline double uniform() {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 11) / 9007199254740992.0;
}

template <class T>
T* on_device(const std::vector<T>& host) {
  T* array;
  check(cudaMalloc(&array, host.size() * sizeof(T)));
  check(cudaMemcpy(array, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return array;
}

template <class T>
T* random_array(size_t count, double low = 0, double high = 1) {
  std::vector<T> host(count);
  for (T& value : host) value = T(low + (high - low) * uniform());
  return on_device(host);
}

template <class T>
void print_checksum(const T* array, size_t count) {
  std::vector<unsigned char> bytes(count * sizeof(T));
  check(cudaGetLastError());
  check(cudaMemcpy(bytes.data(), array, bytes.size(), cudaMemcpyDeviceToHost));
  uint64_t checksum = 14695981039346656037u;
  for (const unsigned char byte : bytes) checksum = (checksum ^ byte) * 1099511628211u;
  std::printf("checksum %016llx\n", static_cast<unsigned long long>(checksum));
}

inline int blocks_for(int count, int threads) { return (count + threads - 1) / threads; }
