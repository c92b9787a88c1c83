// Changes its kernels' settings after their first launch. Another unit makes the calls to `set_attribute`.
#include "testing.cuh"

const int n = 128, kShared = 60000;

#define KERNEL(name) __global__ void name(float* y, const float* x) { y[threadIdx.x] += 2 * x[threadIdx.x]; }
KERNEL(cached) KERNEL(carved) KERNEL(limited) KERNEL(clustered) KERNEL(restarted)

cudaError_t set_attribute(const void* function, cudaFuncAttribute name, int value);

int main() {
  float *y = filled<float>(n), *x = filled<float>(n);
  for (const cudaFuncCache config : {cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1}) {
    CHECK(cudaFuncSetCacheConfig(cached, config));
    CHECK(cudaFuncSetSharedMemConfig(cached, cudaSharedMemBankSizeFourByte));
    cached<<<1, n>>>(y, x);
  }
  for (const int percent : {10, 90}) {
    CHECK(set_attribute((void*)carved, cudaFuncAttributePreferredSharedMemoryCarveout, percent));
    carved<<<1, n>>>(y, x);
  }
  for (const int limit : {1000, kShared, 1000}) {
    CHECK(set_attribute((void*)limited, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
    limited<<<1, n, kShared>>>(y, x);
    std::printf("limit %d: error %d\n", limit, int(cudaGetLastError()));
  }
  clustered<<<1, n>>>(y, x);
  for (const auto name : {cudaFuncAttributeRequiredClusterWidth, cudaFuncAttributeRequiredClusterHeight, cudaFuncAttributeRequiredClusterDepth})
    std::printf("cluster: error %d\n", int(set_attribute((void*)clustered, name, name == cudaFuncAttributeRequiredClusterWidth ? 2 : 1)));
  // One block cannot fill a cluster of two.
  clustered<<<1, n>>>(y, x);
  std::printf("half a cluster: error %d\n", int(cudaGetLastError()));
  print_checksum("y", y, n);
  // A reset ends the context, with its functions and their settings.
  for (int turn = 0; turn < 2; ++turn) {
    CHECK(cudaDeviceReset());
    y = filled<float>(n), x = filled<float>(n);
    CHECK(set_attribute((void*)restarted, cudaFuncAttributeMaxDynamicSharedMemorySize, kShared));
    restarted<<<1, n, kShared>>>(y, x);
    print_checksum("restarted", y, n);
  }
}
