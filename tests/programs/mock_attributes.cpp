// A stand-in for the CUDA runtime that keeps functions' settings. Arguments come in pairs, such as `cache 2` or `launch 0`.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <map>
#include <string>

// CUDA's driver and runtime number their attributes alike.
enum { kCache = 100, kBanks };
static std::map<const void*, std::map<int, int>> settings;
static char original;

static CUresult attribute(int* value, int name, const void* function) { return *value = settings[function][name], CUDA_SUCCESS; }

extern "C" {
void passsearch_guard_register(void**, const char*, char*, const char*, int, void*, void*, void*, void*, int*);
cudaError_t passsearch_guard_launch_function(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t passsearch_guard_set_cache_config(const void*, cudaFuncCache);
cudaError_t passsearch_guard_set_bank_config(const void*, cudaSharedMemConfig);

void __cudaRegisterFunction() {}
void __cudaGetKernel() {}
void __cudaLaunchKernel() {}
void __cudaLaunchKernel_ptsz() {}
void cudaLaunchKernel_ptsz() {}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int*, const void*, int, size_t) { return cudaErrorUnknown; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) { return *value = 9 * (name == cudaDevAttrComputeCapabilityMajor), cudaSuccess; }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* found, const void* function) { return *found = (cudaFunction_t)function, cudaSuccess; }
cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute name, int value) { return settings[function][name] = value, cudaSuccess; }
cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) { return settings[function][kCache] = config, cudaSuccess; }
cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig config) { return settings[function][kBanks] = config, cudaSuccess; }

cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** found, unsigned, unsigned long long, cudaDriverEntryPointQueryResult*) {
  return *found = (void*)attribute, cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  auto& own = settings[function];
  attributes->maxThreadsPerBlock = 1024;
  attributes->maxDynamicSharedSizeBytes = own[cudaFuncAttributeMaxDynamicSharedMemorySize];
  attributes->preferredShmemCarveout = own[cudaFuncAttributePreferredSharedMemoryCarveout];
  attributes->requiredClusterWidth = own[cudaFuncAttributeRequiredClusterWidth];
  attributes->clusterDimMustBeSet = own[cudaFuncAttributeClusterDimMustBeSet];
  attributes->nonPortableClusterSizeAllowed = own[cudaFuncAttributeNonPortableClusterSizeAllowed];
  attributes->clusterSchedulingPolicyPreference = own[cudaFuncAttributeClusterSchedulingPolicyPreference];
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3, dim3, void**, size_t, cudaStream_t) {
  std::printf(function == &original ? "original" : "variant");
  for (const auto& [name, value] : settings[function])
    if (value && function != &original) std::printf(" %d", value);
  return std::printf("\n"), cudaSuccess;
}
}

int main(int count, char** words) {
  const std::map<std::string, cudaFuncAttribute> names = {
      {"limit", cudaFuncAttributeMaxDynamicSharedMemorySize},     {"carveout", cudaFuncAttributePreferredSharedMemoryCarveout},
      {"cluster", cudaFuncAttributeRequiredClusterWidth},         {"clustered", cudaFuncAttributeClusterDimMustBeSet},
      {"large", cudaFuncAttributeNonPortableClusterSizeAllowed}, {"policy", cudaFuncAttributeClusterSchedulingPolicyPreference}};
  passsearch_guard_register(nullptr, &original, nullptr, "k", -1, nullptr, nullptr, nullptr, nullptr, nullptr);
  for (int index = 1; index + 1 < count; index += 2) {
    const std::string action = words[index];
    const int value = std::stoi(words[index + 1]);
    if (action == "launch") passsearch_guard_launch_function(&original, 1, 32, nullptr, value, nullptr);
    else if (action == "cache") passsearch_guard_set_cache_config(&original, cudaFuncCache(value));
    else if (action == "banks") passsearch_guard_set_bank_config(&original, cudaSharedMemConfig(value));
    // As from another unit, where no guard sees the call.
    else cudaFuncSetAttribute(&original, names.at(action), value);
  }
}
