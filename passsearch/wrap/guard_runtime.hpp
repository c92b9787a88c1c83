// The fixed part of a unit's guard code; guard_source.py appends the unit's tables.
// It needs only the C library and the CUDA runtime that the application already links.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern "C" {
void __cudaRegisterFunction(void**, const char*, char*, const char*, int, void*, void*, void*, void*, int*);
cudaError_t cudaLaunchKernel_ptsz(const void*, dim3, dim3, void**, size_t, cudaStream_t);
#if CUDART_VERSION >= 13000
cudaError_t __cudaGetKernel(cudaKernel_t*, const void*);
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
#endif
}

namespace {

const int kMaxDevices = 64;

struct Shape {
  unsigned x, y, z;
};

struct FixedLaunch {
  Shape grid, block;
  unsigned shared;
};

struct Variant {
  const char* symbol;
  int capability;
  Shape block;    // All zero: any block.
  Shape reshape;  // All zero: the launch's own.
  Shape coarsen;  // All zero: none.
  bool keeps_occupancy;
  bool (*admits)(void** arguments, dim3 grid);
  FixedLaunch fixed;  // All zero: none.
  // For each device, a hash of the last launch and settings that were judged, and the verdict.
  uint64_t judged[kMaxDevices];
  char address;  // The runtime knows a kernel by a host address.
};

struct Kernel {
  const char* symbol;
  Variant* variants;
  int variant_count;
  const void* function;
  const void* handle;
  // For each device, what the application last set, plus one. CUDA has no call that reads these.
  unsigned char cache_config[kMaxDevices], bank_config[kMaxDevices];
};

struct Pointer {
  uint64_t address;
  bool written;
  bool forward;
  uint64_t far;        // An offset that one access lies at or beyond.
  int64_t first, end;  // The bytes that it can touch; equal if they are not known.
  uint64_t low, high;  // The allocations that it can touch lie between these.
};

Kernel* kernels_begin();
Kernel* kernels_end();

template <class T>
T shared_read(const T& place) {
  return __atomic_load_n(&place, __ATOMIC_ACQUIRE);
}

template <class T>
void shared_write(T& place, T value) {
  __atomic_store_n(&place, value, __ATOMIC_RELEASE);
}

template <class T>
T argument(void** arguments, int parameter, int offset) {
  T value;
  memcpy(&value, static_cast<char*>(arguments[parameter]) + offset, sizeof value);
  return value;
}

bool is_disabled() {
  static int state;
  if (!shared_read(state)) {
    const char* value = getenv("PASSSEARCH_DISABLE");
    shared_write(state, value && *value && strcmp(value, "0") ? 1 : 2);
  }
  return shared_read(state) == 1;
}

// The application links the runtime alone, so the driver is reached through it.
template <class Function>
Function driver_function(Function& kept, const char* name) {
  if (!shared_read(kept)) {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableLegacyStream, nullptr);
#else
    cudaGetDriverEntryPoint(name, &found, cudaEnableLegacyStream, nullptr);
#endif
    shared_write(kept, reinterpret_cast<Function>(found));
  }
  return shared_read(kept);
}

// True only for memory that has one address: cuMemMap and pinned host memory can be mapped twice.
bool find_allocation(uint64_t address, uint64_t& base, uint64_t& size) {
  static CUresult (*kept)(unsigned, CUpointer_attribute*, void**, CUdeviceptr);
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                 CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                 CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  uint64_t type = 0, is_plain = 0, is_managed = 0, pool = 0;
  void* values[] = {&base, &size, &type, &is_plain, &is_managed, &pool};
  auto query = driver_function(kept, "cuPointerGetAttributes");
  if (!query || query(6, names, values, address) != CUDA_SUCCESS) return false;
  return is_managed || (type == CU_MEMORYTYPE_DEVICE && (is_plain || pool));
}

// The allocation that a pointer lies in need not be its array's, as with indices that start at 1.
bool find_reach(Pointer& pointer) {
  const uint64_t address = pointer.address;
  uint64_t base = 0, size = 0;
  if (!find_allocation(address + (pointer.first > 0 ? pointer.first : 0), base, size)) return false;
  const bool is_inside = pointer.first != pointer.end && address + pointer.first >= base && address + pointer.end <= base + size;
  const bool is_start = address == base && pointer.far < size;
  // The start of one allocation is also the end of the one before it.
  pointer.low = is_inside || pointer.forward ? (address < base ? address : base) : is_start ? base - 1 : 0;
  pointer.high = is_inside || is_start ? base + size : UINT64_MAX;
  return true;
}

bool are_disjoint(Pointer* pointers, int count) {
  for (int i = 0; i < count; ++i)
    if (pointers[i].address && !find_reach(pointers[i])) return false;
  for (int i = 0; i < count; ++i) {
    for (int j = 0; j < i; ++j) {
      const Pointer &a = pointers[i], &b = pointers[j];
      if (!a.address || !b.address || !(a.written || b.written)) continue;
      const int64_t distance = int64_t(b.address - a.address);
      if (a.first != a.end && b.first != b.end && (a.end <= distance + b.first || distance + b.end <= a.first)) continue;
      if (a.low < b.high && b.low < a.high) return false;
    }
  }
  return true;
}

// A graph node's arguments and shape can be changed after capture, where no guard sees it.
bool may_be_capturing(cudaStream_t stream, bool per_thread) {
  static CUresult (*kept)(CUstream, CUstreamCaptureStatus*);
  CUstreamCaptureStatus status;
  auto query = driver_function(kept, "cuStreamIsCapturing");
  if (!stream && per_thread) stream = CU_STREAM_PER_THREAD;
  // The legacy stream cannot be captured.
  return stream && (!query || query(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

size_t launched_shared(const Variant& variant, size_t shared) { return variant.fixed.block.x ? variant.fixed.shared : shared; }

Kernel* find_kernel(const void* function) {
  for (Kernel* kernel = kernels_begin(); function && kernel != kernels_end(); ++kernel)
    if (kernel->function == function || shared_read(kernel->handle) == function) return kernel;
  return nullptr;
}

bool copy_attribute(Variant& variant, cudaFuncAttribute name, int original, int ours) {
  return original == ours || !cudaFuncSetAttribute(&variant.address, name, original);
}

bool copy_preferences(const Kernel& kernel, Variant& variant, int device, const cudaFuncAttributes& original,
                      const cudaFuncAttributes& ours) {
  const int cache = shared_read(kernel.cache_config[device]), banks = shared_read(kernel.bank_config[device]);
  if (cache && cudaFuncSetCacheConfig(&variant.address, cudaFuncCache(cache - 1))) return false;
  if (banks && cudaFuncSetSharedMemConfig(&variant.address, cudaSharedMemConfig(banks - 1))) return false;
  return copy_attribute(variant, cudaFuncAttributePreferredSharedMemoryCarveout, original.preferredShmemCarveout,
                        ours.preferredShmemCarveout) &&
         copy_attribute(variant, cudaFuncAttributeNonPortableClusterSizeAllowed, original.nonPortableClusterSizeAllowed,
                        ours.nonPortableClusterSizeAllowed) &&
         copy_attribute(variant, cudaFuncAttributeClusterSchedulingPolicyPreference,
                        original.clusterSchedulingPolicyPreference, ours.clusterSchedulingPolicyPreference);
}

bool judge(const Kernel& kernel, Variant& variant, int device, int threads, int launched_threads, size_t shared) {
  int major = 0, minor = 0;
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  if (10 * major + minor != variant.capability) return false;
  cudaFuncAttributes original = {}, ours = {};
  if (cudaFuncGetAttributes(&original, kernel.function) || cudaFuncGetAttributes(&ours, &variant.address)) return false;
  if (threads > original.maxThreadsPerBlock || launched_threads > ours.maxThreadsPerBlock) return false;
  if (shared > size_t(original.maxDynamicSharedSizeBytes)) return false;
  if (original.requiredClusterWidth != ours.requiredClusterWidth || original.clusterDimMustBeSet != ours.clusterDimMustBeSet)
    return false;
  const size_t our_shared = launched_shared(variant, shared);
  if (our_shared > size_t(ours.maxDynamicSharedSizeBytes) &&
      cudaFuncSetAttribute(&variant.address, cudaFuncAttributeMaxDynamicSharedMemorySize, original.maxDynamicSharedSizeBytes))
    return false;
  if (!copy_preferences(kernel, variant, device, original, ours)) return false;
  if (!variant.keeps_occupancy) return true;
  int theirs = 0, mine = 0;
  return !cudaOccupancyMaxActiveBlocksPerMultiprocessor(&theirs, kernel.function, threads, shared) &&
         !cudaOccupancyMaxActiveBlocksPerMultiprocessor(&mine, &variant.address, launched_threads, our_shared) && mine >= theirs;
}

void mix(uint64_t& hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  hash ^= hash >> 32;
}

// Any unit can change the original's attributes at any time. Reading these few costs less than cudaFuncGetAttributes.
bool mix_settings(uint64_t& hash, const Kernel& kernel, int device) {
  static CUresult (*kept)(int*, CUfunction_attribute, CUfunction);
  const CUfunction_attribute names[] = {
      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,     CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
      CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,            CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET,
      CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE};
  auto query = driver_function(kept, "cuFuncGetAttribute");
  cudaFunction_t function = nullptr;
  // Where this fails, the original's launch fails alike.
  if (!query || cudaGetFuncBySymbol(&function, kernel.function)) return false;
  // After cudaDeviceReset, the variant has lost what it was given.
  mix(hash, uintptr_t(function));
  for (const CUfunction_attribute name : names) {
    int value = 0;
    query(&value, name, function);
    mix(hash, unsigned(value));
  }
  mix(hash, shared_read(kernel.cache_config[device]) << 8 | shared_read(kernel.bank_config[device]));
  return true;
}

bool can_run(const Kernel& kernel, Variant& variant, dim3 block, dim3 launched, size_t shared) {
  int device = 0;
  if (cudaGetDevice(&device) || device >= kMaxDevices || shared >> 24) return false;
  const uint64_t threads = uint64_t(block.x) * block.y * block.z;
  if (!threads || threads > 1024) return false;
  uint64_t question = 0;
  mix(question, uint64_t(shared) << 16 | threads);
  if (!mix_settings(question, kernel, device)) return false;
  question <<= 1;
  uint64_t judged = shared_read(variant.judged[device]);
  if ((judged & ~uint64_t(1)) != question) {
    // Our own failed calls must not show in cudaGetLastError, and must not hide the application's.
    if (cudaPeekAtLastError() != cudaSuccess) return false;
    judged = question | judge(kernel, variant, device, int(threads), int(launched.x * launched.y * launched.z), shared);
    cudaGetLastError();
    shared_write(variant.judged[device], judged);
  }
  return judged & 1;
}

// Exactly the same threads must run, so each extent has to divide.
bool regroup(unsigned& blocks, unsigned& threads, unsigned wanted, uint64_t limit) {
  const uint64_t total = uint64_t(blocks) * threads;
  if (blocks > limit || total % wanted || total / wanted > limit) return false;
  blocks = unsigned(total / wanted);
  threads = wanted;
  return true;
}

bool divide(unsigned& blocks, unsigned factor, uint64_t limit) {
  if (blocks > limit || blocks % factor) return false;
  blocks /= factor;
  return true;
}

// Returns whether a variant was launched. If not, the caller launches the original.
bool launch_variant(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream,
                    bool per_thread) {
  Kernel* kernel = find_kernel(function);
  if (!kernel || is_disabled()) return false;
  for (Variant* variant = kernel->variants; variant != kernel->variants + kernel->variant_count; ++variant) {
    const Shape &wanted = variant->block, &reshape = variant->reshape, &coarsen = variant->coarsen;
    if (wanted.x && (block.x != wanted.x || block.y != wanted.y || block.z != wanted.z)) continue;
    dim3 new_grid = grid, new_block = block;
    if (reshape.x && !(regroup(new_grid.x, new_block.x, reshape.x, 0x7fffffff) &&
                       regroup(new_grid.y, new_block.y, reshape.y, 0xffff) && regroup(new_grid.z, new_block.z, reshape.z, 0xffff)))
      continue;
    if (coarsen.x && !(divide(new_grid.x, coarsen.x, 0x7fffffff) && divide(new_grid.y, coarsen.y, 0xffff) &&
                       divide(new_grid.z, coarsen.z, 0xffff)))
      continue;
    const FixedLaunch& fixed = variant->fixed;
    if (fixed.block.x) {
      new_grid = dim3(fixed.grid.x, fixed.grid.y, fixed.grid.z);
      new_block = dim3(fixed.block.x, fixed.block.y, fixed.block.z);
    }
    if (may_be_capturing(stream, per_thread)) return false;
    if (!can_run(*kernel, *variant, block, new_block, shared) || !variant->admits(arguments, grid)) continue;
    const auto launch = per_thread ? cudaLaunchKernel_ptsz : cudaLaunchKernel;
    if (launch(&variant->address, new_grid, new_block, arguments, launched_shared(*variant, shared), stream) == cudaSuccess)
      return true;
    // The original's launch reports whatever is wrong with this one.
    cudaGetLastError();
    return false;
  }
  return false;
}

}  // namespace

#define PASSSEARCH_LAUNCH(name, real, Function, per_thread)                                                   \
  extern "C" cudaError_t passsearch_guard_##name(Function function, dim3 grid, dim3 block, void** arguments, \
                                                 size_t shared, cudaStream_t stream) {                       \
    if (launch_variant(function, grid, block, arguments, shared, stream, per_thread)) return cudaSuccess;    \
    return real(function, grid, block, arguments, shared, stream);                                           \
  }

PASSSEARCH_LAUNCH(launch_function, cudaLaunchKernel, const void*, false)
PASSSEARCH_LAUNCH(launch_function_per_thread, cudaLaunchKernel_ptsz, const void*, true)

#define PASSSEARCH_SET(name, real, Config)                                                       \
  extern "C" cudaError_t passsearch_guard_set_##name(const void* function, Config config) {     \
    const cudaError_t status = real(function, config);                                           \
    Kernel* kernel = find_kernel(function);                                                      \
    int device = 0;                                                                              \
    if (status == cudaSuccess && kernel && !cudaGetDevice(&device) && device < kMaxDevices)      \
      shared_write<unsigned char>(kernel->name[device], config + 1);                             \
    return status;                                                                               \
  }

PASSSEARCH_SET(cache_config, cudaFuncSetCacheConfig, cudaFuncCache)
PASSSEARCH_SET(bank_config, cudaFuncSetSharedMemConfig, cudaSharedMemConfig)

#if CUDART_VERSION >= 13000
PASSSEARCH_LAUNCH(launch_handle, __cudaLaunchKernel, cudaKernel_t, false)
PASSSEARCH_LAUNCH(launch_handle_per_thread, __cudaLaunchKernel_ptsz, cudaKernel_t, true)

extern "C" cudaError_t passsearch_guard_get_handle(cudaKernel_t* handle, const void* function) {
  const cudaError_t status = __cudaGetKernel(handle, function);
  for (Kernel* kernel = kernels_begin(); kernel != kernels_end(); ++kernel)
    if (status == cudaSuccess && kernel->function == function) shared_write<const void*>(kernel->handle, *handle);
  return status;
}
#endif

extern "C" void passsearch_guard_register(void** module, const char* function, char* device_function, const char* symbol,
                                          int thread_limit, void* thread, void* block, void* block_size, void* grid_size,
                                          int* warp_size) {
  __cudaRegisterFunction(module, function, device_function, symbol, thread_limit, thread, block, block_size, grid_size, warp_size);
  for (Kernel* kernel = kernels_begin(); kernel != kernels_end(); ++kernel) {
    if (strcmp(kernel->symbol, symbol)) continue;
    kernel->function = function;
    for (Variant* variant = kernel->variants; variant != kernel->variants + kernel->variant_count; ++variant)
      __cudaRegisterFunction(module, &variant->address, const_cast<char*>(variant->symbol), variant->symbol, -1, nullptr,
                             nullptr, nullptr, nullptr, nullptr);
  }
}
