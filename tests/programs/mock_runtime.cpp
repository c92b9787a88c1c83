// A stand-in for the CUDA runtime. It passes each line of ./launches through a guard, and prints what is launched.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static char original;
static bool is(const char* situation) { return std::getenv(situation); }

static CUresult pointer_attributes(unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr pointer) {
  const uint64_t base = pointer & ~0xfffull;
  const bool device = base == 0x1000 || base == 0x2000, managed = base == 0x4000, mapped = base == 0x6000, pinned = base == 0x8000;
  for (unsigned index = 0; index < count && (device || managed || mapped || pinned); ++index) {
    uint64_t& value = *static_cast<uint64_t*>(values[index]);
    if (names[index] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) value = base;
    if (names[index] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) value = 0x1000;
    if (names[index] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) value = pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    if (names[index] == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) value = device;
    if (names[index] == CU_POINTER_ATTRIBUTE_IS_MANAGED) value = managed;
  }
  return CUDA_SUCCESS;
}

static CUresult is_capturing(CUstream, CUstreamCaptureStatus* status) {
  *status = is("MOCK_CAPTURING") ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

extern "C" {
void passsearch_guard_register(void**, const char*, char*, const char*, int, void*, void*, void*, void*, int*);
cudaError_t passsearch_guard_launch_function(const void*, dim3, dim3, void**, size_t, cudaStream_t);

void __cudaRegisterFunction() {}
void __cudaGetKernel() {}
void __cudaLaunchKernel() {}
void __cudaLaunchKernel_ptsz() {}
void cudaLaunchKernel_ptsz() {}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }
cudaError_t cudaFuncSetCacheConfig(const void*, cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaFuncSetSharedMemConfig(const void*, cudaSharedMemConfig) { return cudaSuccess; }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t*, const void*) { return cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) {
  return *value = name == cudaDevAttrComputeCapabilityMajor ? 9 + is("MOCK_OTHER_GPU") : 0, cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  return attributes->maxThreadsPerBlock = 1024, cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int, size_t) {
  return *blocks = function != &original && is("MOCK_LOWER_OCCUPANCY") ? 3 : 4, cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned, unsigned long long, cudaDriverEntryPointQueryResult*) {
  if (!std::strcmp(name, "cuFuncGetAttribute")) return *found = (void*)+[](int*, CUfunction_attribute, CUfunction) { return CUDA_SUCCESS; }, cudaSuccess;
  return *found = std::strcmp(name, "cuStreamIsCapturing") ? (void*)pointer_attributes : (void*)is_capturing, cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void**, size_t shared, cudaStream_t) {
  if (function != &original && is("MOCK_VARIANT_FAILS")) return cudaErrorLaunchOutOfResources;
  std::printf("%s %u %u", function == &original ? "original" : "variant", grid.x, block.x);
  if (shared) std::printf(" with %zu bytes", shared);
  std::printf("\n");
  return cudaSuccess;
}
}

int main() {
  passsearch_guard_register(nullptr, &original, nullptr, "k", -1, nullptr, nullptr, nullptr, nullptr, nullptr);
  unsigned blocks, threads;
  unsigned long long a, b, c;
  int fixed, small;
  void* arguments[] = {&a, &b, &c, &fixed, &small};
  FILE* launches = std::fopen("launches", "r");
  while (std::fscanf(launches, "%u %u %llu %llu %llu %d %d", &blocks, &threads, &a, &b, &c, &fixed, &small) == 7)
    passsearch_guard_launch_function(&original, blocks, threads, arguments, 0, cudaStreamPerThread);
}
