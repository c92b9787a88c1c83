// The driver and CUPTI, loaded when first called, so that the recorder links against neither.
#pragma once
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "settings.hpp"

namespace passsearch {

// A reason not to save a launch.
struct Skip : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Function>
Function load_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (!handle) throw Skip(dlerror());
  void* function = dlsym(handle, name);
  if (!function) throw Skip(std::string(library) + " is too old: it lacks " + name);
  return reinterpret_cast<Function>(function);
}

inline void require(CUresult status, const char* action) {
  if (status != CUDA_SUCCESS) throw Skip(std::string(action) + " failed with CUDA error " + std::to_string(status));
}

}  // namespace passsearch

#define PASSSEARCH_TEXT(name) #name
#define PASSSEARCH_LOADED(library, name)                                                               \
  [] {                                                                                                 \
    static const auto function = passsearch::load_function<decltype(&name)>(library, PASSSEARCH_TEXT(name)); \
    return function;                                                                                   \
  }()
#define DRIVER(name) PASSSEARCH_LOADED("libcuda.so.1", name)
#define CUPTI(name) PASSSEARCH_LOADED(passsearch::settings().cupti.c_str(), name)
