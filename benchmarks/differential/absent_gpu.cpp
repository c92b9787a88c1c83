// Stands in for the CUDA runtime where there is no GPU. No kernel runs, but the release build's guard decides.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <map>
#include <string>

static std::map<uint64_t, uint64_t> sizes;
static uint64_t next_address = 0x7f0000000000;
static dim3 grid, block;
static size_t dynamic_bytes;
static void* queue;
static bool is_mapped, is_capturing;

static CUresult pointer_attributes(unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr pointer) {
  auto found = sizes.upper_bound(pointer);
  if (found == sizes.begin() || pointer - (--found)->first >= found->second) return CUDA_SUCCESS;
  const std::map<int, uint64_t> known = {{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, found->first},
                                         {CU_POINTER_ATTRIBUTE_RANGE_SIZE, found->second},
                                         {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_DEVICE},
                                         {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, !is_mapped},
                                         {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, found->first},
                                         {CU_POINTER_ATTRIBUTE_MAPPING_SIZE, found->second},
                                         {CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, found->first}};
  for (unsigned index = 0; index < count; ++index)
    if (known.count(names[index])) *static_cast<uint64_t*>(values[index]) = known.at(names[index]);
  return CUDA_SUCCESS;
}

static CUresult pointer_attribute(void* value, CUpointer_attribute name, CUdeviceptr pointer) { return pointer_attributes(1, &name, &value, pointer); }
static int reserve(uint64_t* address, size_t size) { return *address = next_address, next_address += size, 0; }
static int map(uint64_t address, size_t size) { return sizes[address] = size, is_mapped = true, 0; }
static int capture_status(void*, int* status) { return *status = is_capturing, 0; }

#define SUCCEEDS(name) extern "C" int succeeds_##name() __asm__(#name); int succeeds_##name() { return 0; }
SUCCEEDS(__cudaRegisterFatBinary) SUCCEEDS(__cudaRegisterFatBinaryEnd) SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaInitModule) SUCCEEDS(__cudaRegisterFunction) SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaLaunchKernel) SUCCEEDS(__cudaLaunchKernel_ptsz) SUCCEEDS(cudaLaunchKernel) SUCCEEDS(cudaLaunchKernel_ptsz)
SUCCEEDS(cudaMemcpy) SUCCEEDS(cudaMemcpyAsync) SUCCEEDS(cudaFree) SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaFuncSetCacheConfig) SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaPeekAtLastError) SUCCEEDS(cudaGetErrorName)
SUCCEEDS(cudaFuncSetSharedMemConfig) SUCCEEDS(cudaGetFuncBySymbol) SUCCEEDS(cudaSetDevice)
SUCCEEDS(cudaLaunchKernelExC) SUCCEEDS(cudaLaunchKernelExC_ptsz) SUCCEEDS(cudaLaunchCooperativeKernel) SUCCEEDS(cudaLaunchCooperativeKernel_ptsz)
SUCCEEDS(cudaGraphGetNodes) SUCCEEDS(cudaGraphKernelNodeGetParams) SUCCEEDS(cudaGraphKernelNodeSetParams)
SUCCEEDS(cudaGraphInstantiate) SUCCEEDS(cudaGraphLaunch) SUCCEEDS(cudaGraphExecDestroy) SUCCEEDS(cudaGraphDestroy)

extern "C" {
int __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared, void* stream) {
  return grid = blocks, block = threads, dynamic_bytes = shared, queue = stream, 0;
}
int __cudaPopCallConfiguration(dim3* blocks, dim3* threads, size_t* shared, void** stream) {
  return *blocks = grid, *threads = block, *shared = dynamic_bytes, *stream = queue, 0;
}
int __cudaGetKernel(const void** handle, const void* function) { return *handle = function, 0; }
cudaError_t cudaMalloc(void** pointer, size_t size) {
  *pointer = reinterpret_cast<void*>(next_address);
  return next_address += sizes[next_address] = size, cudaSuccess;
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return *stream = cudaStream_t(0x70), cudaSuccess; }
cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) { return is_capturing = true, cudaSuccess; }
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*) { return is_capturing = false, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  return *value = name == cudaDevAttrComputeCapabilityMajor ? 9 : 0, cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  return *attributes = {}, attributes->maxThreadsPerBlock = 1024, attributes->maxDynamicSharedSizeBytes = 48 << 10, cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void*, int, size_t) { return *blocks = 1, cudaSuccess; }
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned, unsigned long long, cudaDriverEntryPointQueryResult*) {
  const std::map<std::string, void*> known = {{"cuPointerGetAttributes", (void*)pointer_attributes}, {"cuMemMap", (void*)map},
                                              {"cuPointerGetAttribute", (void*)pointer_attribute},
                                              {"cuMemAddressReserve", (void*)reserve}, {"cuStreamIsCapturing", (void*)capture_status}};
  return *found = known.count(name) ? known.at(name) : (void*)succeeds_cudaFree, cudaSuccess;
}
}
