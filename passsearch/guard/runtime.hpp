// What a guard knows of a unit's kernels, and whether the device can run a variant in the original's place.
const int kMaxDevices = 64, kMaxReasons = 32;
const size_t kMaxFunctor = 3072;

struct Launch {
  dim3 grid, block;
  size_t shared;
};

// A __constant__ variable, and how many of its first bytes have been seen on their way there.
struct Functor {
  const char* symbol;
  const void* address;
  size_t known;
  char* bytes;
};

struct Variant {
  const char* symbol;
  int capability;
  bool keeps_occupancy, in_graphs, needs_order;
  // The cheap conditions, and then the launch maps, which change the launch.
  bool (*fits)(void** arguments, Launch& launch, const char*& why);
  // The conditions that ask the driver.
  bool (*admits)(void** arguments, const Launch& launch, const char*& why);
  // If it has one: the functor, the parameter that it becomes, and that one's size.
  const Functor* functor;
  size_t functor_parameter, functor_size;
  // For each device, a hash of the last launch and settings that were judged, and the verdict.
  uint64_t judged[kMaxDevices];
  uint64_t launches;
  char address;  // The runtime knows a kernel by a host address.
};

// Where a kernel runs, in one context.
struct Place {
  int device;
  cudaFunction_t function;
};

struct Kernel {
  const char *symbol, *name;
  Variant* variants;
  int variant_count;
  const void* function;
  const void* handle;
  // For each device, what the application last set, plus one. CUDA has no call that reads these.
  unsigned char cache_config[kMaxDevices], bank_config[kMaxDevices];
  // Of the last launch. Threads write these one by one, so the seal hashes the place with its context.
  Place place;
  uint64_t seal;
  struct {
    const char* why;
    uint64_t launches;
  } refusals[kMaxReasons];
};

struct Unit {
  Kernel *begin, *end;
  // The last has no symbol.
  Functor* functors;
  Unit* next;
};

Unit& own_unit();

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

bool is_set(int& state, const char* variable) {
  if (!shared_read(state)) {
    const char* value = getenv(variable);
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

template <int count>
bool ask_about(uint64_t address, CUpointer_attribute (&names)[count], void* (&values)[count]) {
  static CUresult (*kept)(unsigned, CUpointer_attribute*, void**, CUdeviceptr);
  auto query = driver_function(kept, "cuPointerGetAttributes");
  return query && query(count, names, values, address) == CUDA_SUCCESS;
}

// A graph's node can be changed after capture, where no guard sees it, or be looked for by its function.
bool may_be_capturing(cudaStream_t stream, bool per_thread) {
  static CUresult (*kept)(CUstream, CUstreamCaptureStatus*);
  CUstreamCaptureStatus status;
  auto query = driver_function(kept, "cuStreamIsCapturing");
  if (!stream && per_thread) stream = CU_STREAM_PER_THREAD;
  // The legacy stream cannot be captured.
  return stream && (!query || query(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

void mix(uint64_t& hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  hash ^= hash >> 32;
}

// No two contexts of a process have one id, even across cudaDeviceReset.
bool find_context(unsigned long long& id) {
  static CUresult (*kept)(CUcontext, unsigned long long*);
  auto query = driver_function(kept, "cuCtxGetId");
  return query && query(nullptr, &id) == CUDA_SUCCESS;
}

uint64_t seal_of(unsigned long long context, const Place& place) {
  uint64_t hash = UINT64_MAX;
  mix(hash, context);
  mix(hash, place.device);
  mix(hash, uintptr_t(place.function));
  return hash;
}

// Asking the runtime is slow, so its answer is kept for as long as the context is the same.
bool find_place(Kernel& kernel, Place& place) {
  unsigned long long context = 0;
  const bool has_context = find_context(context);
  place = {shared_read(kernel.place.device), shared_read(kernel.place.function)};
  if (has_context && shared_read(kernel.seal) == seal_of(context, place)) return true;
  if (cudaGetDevice(&place.device) || place.device >= kMaxDevices) return false;
  // A thread has none before its first call that needs one, and the launch would then make it just so.
  if (!has_context && cudaSetDevice(place.device)) return false;
  // Where this fails, the original's launch fails alike.
  if (cudaGetFuncBySymbol(&place.function, kernel.function) || !find_context(context)) return false;
  shared_write(kernel.place.device, place.device);
  shared_write(kernel.place.function, place.function);
  shared_write(kernel.seal, seal_of(context, place));
  return true;
}

Kernel* find_in(const Unit& unit, const void* function) {
  for (Kernel* kernel = unit.begin; function && kernel != unit.end; ++kernel)
    if (kernel->function == function || shared_read(kernel->handle) == function) return kernel;
  return nullptr;
}

// A launch may name a kernel of another unit, or come through a template of which the linker kept another unit's copy.
Kernel* find_kernel(const void* function) {
  Kernel* kernel = find_in(own_unit(), function);
  for (Unit* unit = static_cast<Unit*>(passsearch_units_2); unit && !kernel; unit = unit->next) kernel = find_in(*unit, function);
  return kernel;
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

bool judge(const Kernel& kernel, Variant& variant, int device, int threads, int launched_threads, size_t shared,
           size_t our_shared) {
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
  if (our_shared > size_t(ours.maxDynamicSharedSizeBytes) &&
      cudaFuncSetAttribute(&variant.address, cudaFuncAttributeMaxDynamicSharedMemorySize, original.maxDynamicSharedSizeBytes))
    return false;
  if (!copy_preferences(kernel, variant, device, original, ours)) return false;
  if (!variant.keeps_occupancy) return true;
  int theirs = 0, mine = 0;
  return !cudaOccupancyMaxActiveBlocksPerMultiprocessor(&theirs, kernel.function, threads, shared) &&
         !cudaOccupancyMaxActiveBlocksPerMultiprocessor(&mine, &variant.address, launched_threads, our_shared) && mine >= theirs;
}

// Any unit can change the original's attributes at any time. Each costs a call, so only those that can matter are read.
bool mix_settings(uint64_t& hash, const Kernel& kernel, const Place& place, size_t shared) {
  static CUresult (*kept)(int*, CUfunction_attribute, CUfunction);
  auto query = driver_function(kept, "cuFuncGetAttribute");
  if (!query) return false;
  // After cudaDeviceReset, the variant has lost what it was given.
  mix(hash, uintptr_t(place.function));
  const auto read = [&](CUfunction_attribute name) {
    int value = 0;
    query(&value, name, place.function);
    mix(hash, unsigned(value));
    return value;
  };
  read(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  read(CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET);
  if (shared) read(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (read(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH)) {
    read(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
    read(CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);
  }
  mix(hash, shared_read(kernel.cache_config[place.device]) << 8 | shared_read(kernel.bank_config[place.device]));
  return true;
}

bool can_run(const Kernel& kernel, Variant& variant, const Place& place, const Launch& given, const Launch& launched) {
  const int device = place.device;
  const uint64_t threads = uint64_t(given.block.x) * given.block.y * given.block.z;
  const unsigned launched_threads = launched.block.x * launched.block.y * launched.block.z;
  if (!threads || threads > 1024) return false;
  uint64_t question = 0;
  mix(question, given.shared);
  mix(question, threads << 32 | launched_threads);
  if (!mix_settings(question, kernel, place, given.shared | launched.shared)) return false;
  question <<= 1;
  uint64_t judged = shared_read(variant.judged[device]);
  if ((judged & ~uint64_t(1)) != question) {
    // Our own failed calls must not show in cudaGetLastError, and must not hide the application's.
    if (cudaPeekAtLastError() != cudaSuccess) return false;
    judged = question | judge(kernel, variant, device, int(threads), int(launched_threads), given.shared, launched.shared);
    cudaGetLastError();
    shared_write(variant.judged[device], judged);
  }
  return judged & 1;
}
