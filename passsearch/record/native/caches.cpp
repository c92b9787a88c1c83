#include "caches.hpp"

#include <map>
#include <mutex>

namespace passsearch {
namespace {

// CUDA has no call that reads a function's own configuration.
struct Configs {
  std::mutex mutex;
  std::map<const void*, CUfunc_cache> by_handle;
};

Configs& configs() {
  static Configs* kept = new Configs;
  return *kept;
}

}  // namespace

std::vector<CUpti_CallbackId> cache_calls() { return {CUPTI_DRIVER_TRACE_CBID_cuFuncSetCacheConfig, CUPTI_DRIVER_TRACE_CBID_cuKernelSetCacheConfig}; }

void follow_cache_call(CUpti_CallbackId call, const void* parameters) {
  const std::lock_guard lock(configs().mutex);
  if (call == CUPTI_DRIVER_TRACE_CBID_cuFuncSetCacheConfig) {
    const auto& p = *static_cast<const cuFuncSetCacheConfig_params*>(parameters);
    configs().by_handle[p.hfunc] = p.config;
  } else {
    const auto& p = *static_cast<const cuKernelSetCacheConfig_params*>(parameters);
    configs().by_handle[p.kernel] = p.config;
  }
}

CachePreference cache_preference(CUfunction launched, bool is_kernel) {
  CachePreference found;
  CUfunction function = launched;
  if (is_kernel) require(DRIVER(cuKernelGetFunction)(&function, reinterpret_cast<CUkernel>(launched)), "finding the kernel's function");
  DRIVER(cuFuncGetAttribute)(&found.carveout, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, function);
  DRIVER(cuCtxGetCacheConfig)(&found.config);
  const std::lock_guard lock(configs().mutex);
  // A function's setting overrides its kernel's, and that the context's.
  for (const CUfunction handle : {launched, function})
    if (const CUfunc_cache own = configs().by_handle[handle]) found.config = own;
  return found;
}

}  // namespace passsearch
