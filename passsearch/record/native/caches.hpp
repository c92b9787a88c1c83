// How the application prefers to divide a multiprocessor's memory between the L1 cache and shared memory.
#pragma once
#include <vector>

#include "cuda_api.hpp"

namespace passsearch {

struct CachePreference {
  CUfunc_cache config = CU_FUNC_CACHE_PREFER_NONE;
  int carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
};

std::vector<CUpti_CallbackId> cache_calls();
void follow_cache_call(CUpti_CallbackId call, const void* parameters);
// A launch names a function, or a library's kernel.
CachePreference cache_preference(CUfunction launched, bool is_kernel);

}  // namespace passsearch
