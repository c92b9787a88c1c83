// Sorts and sums a million numbers with Thrust.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

#include <cstdio>

struct Scatter {
  __device__ float operator()(unsigned index) const { return (index * 2654435761u >> 8) / 16777216.0f; }
};

int main() {
  thrust::device_vector<float> values(1 << 20);
  thrust::tabulate(values.begin(), values.end(), Scatter());
  thrust::sort(values.begin(), values.end());
  const double mean = thrust::reduce(values.begin(), values.end(), 0.0) / values.size();
  const bool passed = thrust::is_sorted(values.begin(), values.end()) && mean > 0.49 && mean < 0.51;
  std::printf("mean %.9f\n%s\n", mean, passed ? "PASSED" : "FAILED");
  return !passed;
}
