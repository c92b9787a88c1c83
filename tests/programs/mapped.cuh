// Memory from cuMemMap, reached through the runtime so that nothing links against the driver.
#pragma once
#include <cuda.h>

#include "testing.cuh"

template <class Function>
Function driver(const char* name) {
  void* function;
  CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  return reinterpret_cast<Function>(function);
}
#define DRIVER(name) driver<decltype(&name)>(#name)

const size_t kPage = 2 << 20;

// One array of two pages. With `twice`, both are the same memory.
inline float* mapped_array(bool twice) {
  CHECK(cudaFree(nullptr));
  CUmemAllocationProp properties = {};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUdeviceptr address;
  CUmemGenericAllocationHandle handle;
  CHECK(DRIVER(cuMemAddressReserve)(&address, 2 * kPage, 0, 0, 0));
  for (int page = 0; page < 2; ++page) {
    if (page == 0 || !twice) CHECK(DRIVER(cuMemCreate)(&handle, kPage, &properties, 0));
    CHECK(DRIVER(cuMemMap)(address + page * kPage, kPage, 0, handle, 0));
  }
  const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(DRIVER(cuMemSetAccess)(address, 2 * kPage, &access, 1));
  return fill(reinterpret_cast<float*>(address), 2 * kPage / sizeof(float));
}
