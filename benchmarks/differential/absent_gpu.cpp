// Stands in for the CUDA runtime where there is no GPU. No kernel runs, but the release build's guard decides.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <map>

static std::map<uint64_t, uint64_t> sizes;
static uint64_t next_address = 0x7f0000000000;
static dim3 grid, block;

static CUresult pointer_attributes(unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr pointer) {
  auto found = sizes.upper_bound(pointer);
  if (found == sizes.begin() || pointer - (--found)->first >= found->second) return CUDA_SUCCESS;
  const std::map<int, uint64_t> known = {{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, found->first},
                                         {CU_POINTER_ATTRIBUTE_RANGE_SIZE, found->second},
                                         {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE},
                                         {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 1}};
  for (unsigned index = 0; index < count; ++index)
    if (known.count(names[index])) *static_cast<uint64_t*>(values[index]) = known.at(names[index]);
  return CUDA_SUCCESS;
}

#define SUCCEEDS(name) extern "C" int succeeds_##name() __asm__(#name); int succeeds_##name() { return 0; }
SUCCEEDS(__cudaRegisterFatBinary) SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaInitModule) SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaLaunchKernel) SUCCEEDS(__cudaLaunchKernel_ptsz) SUCCEEDS(cudaLaunchKernel) SUCCEEDS(cudaLaunchKernel_ptsz)
SUCCEEDS(cudaMemcpy) SUCCEEDS(cudaMemcpyAsync) SUCCEEDS(cudaFree) SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaFuncSetCacheConfig) SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaPeekAtLastError) SUCCEEDS(cudaGetErrorName)
SUCCEEDS(cudaFuncSetSharedMemConfig) SUCCEEDS(cudaGetFuncBySymbol) SUCCEEDS(cudaSetDevice)
SUCCEEDS(cudaLaunchKernelExC) SUCCEEDS(cudaLaunchKernelExC_ptsz) SUCCEEDS(cudaLaunchCooperativeKernel) SUCCEEDS(cudaLaunchCooperativeKernel_ptsz)

extern "C" {
int __cudaPushCallConfiguration(dim3 blocks, dim3 threads) { return grid = blocks, block = threads, 0; }
int __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared, void** stream) {
  return *blocks = grid, *threads = block, *shared = 0, *stream = nullptr, 0;
}
int __cudaGetKernel(const void** handle, const void* function) { return *handle = function, 0; }
cudaError_t cudaMalloc(void** pointer, size_t size) {
  *pointer = reinterpret_cast<void*>(next_address);
  return next_address += sizes[next_address] = size, cudaSuccess;
}
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  return *value = name == cudaDevAttrComputeCapabilityMajor ? 9 : 0, cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return *attributes = {}, attributes->maxThreadsPerBlock = 1024, cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) { return *blocks = 1, cudaSuccess; }
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned, unsigned long long, cudaDriverEntryPointQueryResult*) {
  return *found = std::strcmp(name, "cuPointerGetAttributes") ? (void*)succeeds_cudaFree : (void*)pointer_attributes, cudaSuccess;
}
}
