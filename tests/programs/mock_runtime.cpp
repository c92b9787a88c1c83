// A stand-in for the CUDA runtime, around a generated guard. Each line of the input is a process of its own.
// A word `name=N` sets a value, and `launch` prints what is launched. A call named under `fail.` still gives its result.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

static std::map<std::string, long long> values = {
    {"gx", 1}, {"gy", 1}, {"gz", 1}, {"bx", 32}, {"by", 1}, {"bz", 1}, {"major", 9}, {"context", 1},
    {"original.threads", 1024}, {"variant.threads", 1024}, {"original.blocks", 4}, {"variant.blocks", 4}};
// CUDA's driver and runtime number their attributes alike.
static std::map<int, std::string> names = {
    {cudaFuncAttributeMaxDynamicSharedMemorySize, "limit"},    {cudaFuncAttributePreferredSharedMemoryCarveout, "carveout"},
    {cudaFuncAttributeRequiredClusterWidth, "cluster"},        {cudaFuncAttributeClusterDimMustBeSet, "clustered"},
    {cudaFuncAttributeNonPortableClusterSizeAllowed, "large"}, {cudaFuncAttributeClusterSchedulingPolicyPreference, "policy"}};
static char originals[64];
static char variables[2];
static std::string given;

static std::string whose(const void* function) { return function >= originals && function < originals + 64 ? "original" : "variant"; }
static cudaError_t status(const std::string& call) { return values["fail." + call] ? cudaError_t(values["error"] = 1) : cudaSuccess; }

static cudaError_t set(const void* function, const std::string& name, int value) {
  values[whose(function) + "." + name] = value;
  if (whose(function) == "variant") given += " " + name + "=" + std::to_string(value);
  return whose(function) == "variant" ? status(name) : cudaSuccess;
}

static CUresult pointer_attribute(void* result, CUpointer_attribute asked, CUdeviceptr pointer) {
  const uint64_t base = pointer & ~0xfffull, page = base >> 12;
  const bool device = page == 1 || page == 2, managed = page == 4, mapped = page == 6 || page == 7 || (page >= 0x100 && page < 0x10000), pinned = page == 8, pool = page == 10;
  std::map<int, uint64_t> answers = {{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base},
                                     {CU_POINTER_ATTRIBUTE_RANGE_SIZE, 0x1000},
                                     {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pinned || values["resident"] ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE},
                                     {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, device},
                                     {CU_POINTER_ATTRIBUTE_IS_MANAGED, managed},
                                     {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, pool || pinned},
                                     {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, base},
                                     {CU_POINTER_ATTRIBUTE_MAPPING_SIZE, values["sizeless"] ? 0 : 0x1000},
                                     {CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, page == 7 && values["twice"] ? 6 : page}};
  if (!(device || managed || mapped || pinned || pool)) return CUDA_ERROR_INVALID_VALUE;
  *static_cast<uint64_t*>(result) = answers[asked];
  return CUresult(values["fail.pointers"]);
}

// It knows only the attributes that its documentation lists, and takes an unknown pointer for no error.
static CUresult pointer_attributes(unsigned count, CUpointer_attribute* asked, void** results, CUdeviceptr pointer) {
  for (unsigned index = 0; index < count; ++index) {
    if (asked[index] > CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) return CUDA_ERROR_INVALID_VALUE;
    pointer_attribute(results[index], asked[index], pointer);
  }
  return CUresult(values["fail.pointers"]);
}

static CUresult is_capturing(CUstream stream, CUstreamCaptureStatus* found) {
  *found = CUstreamCaptureStatus(values["capturing"] == intptr_t(stream));
  return CUresult(values["fail.capturing"] || !values["context"]);
}

static CUresult context_id(CUcontext, unsigned long long* id) { return (*id = values["context"]) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

static CUresult attribute(int* value, int name, const void* function) { return *value = values[whose(function) + "." + names[name]], CUDA_SUCCESS; }

extern "C" {
void passsearch_guard_register(void**, const char*, char*, const char*, int, void*, void*, void*, void*, int*);
cudaError_t passsearch_guard_launch_function(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t passsearch_guard_launch_function_per_thread(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t passsearch_guard_launch_cooperative(const void*, dim3, dim3, void**, size_t, cudaStream_t);
cudaError_t passsearch_guard_launch_extended(const cudaLaunchConfig_t*, const void*, void**);
cudaError_t passsearch_guard_launch_extended_per_thread(const cudaLaunchConfig_t*, const void*, void**);
cudaError_t passsearch_guard_set_cache_config(const void*, cudaFuncCache);
cudaError_t passsearch_guard_set_bank_config(const void*, cudaSharedMemConfig);
// Only a guard with a functor has these.
__attribute__((weak)) void passsearch_guard_register_variable(void**, char*, char*, const char*, int, size_t, int, int);
__attribute__((weak)) cudaError_t passsearch_guard_copy(const void*, const void*, size_t, size_t, cudaMemcpyKind);

void __cudaRegisterVar() {}
cudaError_t cudaMemcpyToSymbol(const void*, const void*, size_t, size_t, cudaMemcpyKind) { return cudaError_t(values["fail.copy"]); }
cudaError_t cudaMemcpyToSymbolAsync(const void*, const void*, size_t, size_t, cudaMemcpyKind, cudaStream_t) { return cudaSuccess; }
void cudaMemcpyToSymbol_ptds() {}
void cudaMemcpyToSymbolAsync_ptsz() {}
void __cudaRegisterFunction() {}
void __cudaGetKernel() {}
void __cudaLaunchKernel() {}
void __cudaLaunchKernel_ptsz() {}
cudaError_t cudaPeekAtLastError() { return cudaError_t(values["error"]); }
cudaError_t cudaGetLastError() { return cudaError_t(std::exchange(values["error"], 0)); }
cudaError_t cudaGetDevice(int* device) { return *device = values["device"], cudaError_t(values["fail.device"]); }
cudaError_t cudaSetDevice(int) { return values["context"] = 1, cudaError_t(values["fail.context"]); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int) { return *value = values[name == cudaDevAttrComputeCapabilityMajor ? "major" : "minor"], cudaSuccess; }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t* found, const void* function) { return *found = (cudaFunction_t)function, cudaError_t(values["fail.symbol"]); }
cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute name, int value) { return set(function, names[name], value); }
cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache config) { return set(function, "cache", config); }
cudaError_t cudaFuncSetSharedMemConfig(const void* function, cudaSharedMemConfig config) { return set(function, "banks", config); }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int, size_t) {
  return *blocks = values[whose(function) + ".blocks"], status(whose(function) + ".blocks");
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  const auto own = [&](const char* name) { return int(values[whose(function) + "." + name]); };
  attributes->maxThreadsPerBlock = own("threads");
  attributes->maxDynamicSharedSizeBytes = own("limit");
  attributes->preferredShmemCarveout = own("carveout");
  attributes->requiredClusterWidth = own("cluster");
  attributes->clusterDimMustBeSet = own("clustered");
  attributes->nonPortableClusterSizeAllowed = own("large");
  attributes->clusterSchedulingPolicyPreference = own("policy");
  return status(whose(function) + ".attributes");
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** found, unsigned, unsigned long long, cudaDriverEntryPointQueryResult*) {
  std::map<std::string, void*> functions = {
      {"cuFuncGetAttribute", (void*)attribute}, {"cuStreamIsCapturing", (void*)is_capturing}, {"cuPointerGetAttributes", (void*)pointer_attributes},
      {"cuPointerGetAttribute", (void*)pointer_attribute}, {"cuCtxGetId", (void*)context_id}};
  return *found = values[std::string("lacks.") + name] ? nullptr : functions[name], cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void**, size_t shared, cudaStream_t) {
  if (whose(function) == "variant" && status("launch")) return cudaErrorLaunchOutOfResources;
  std::cout << whose(function);
  if (values["shapes"]) for (size_t n : {grid.x, grid.y, grid.z, block.x, block.y, block.z, unsigned(shared)}) std::cout << " " << n;
  if (whose(function) == "variant") std::cout << given;
  given = "";
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel_ptsz(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(function, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* function, void** arguments) {
  if (c->numAttrs && !values["shapes"]) given += " attribute=" + std::to_string(c->attrs[0].id);
  return cudaLaunchKernel(function, c->gridDim, c->blockDim, arguments, c->dynamicSmemBytes, c->stream);
}

cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t* c, const void* function, void** arguments) { return cudaLaunchKernelExC(c, function, arguments); }
cudaError_t cudaLaunchCooperativeKernel(const void* f, dim3 grid, dim3 block, void** a, size_t shared, cudaStream_t s) { return cudaLaunchKernel(f, grid, block, a, shared, s); }
void cudaLaunchCooperativeKernel_ptsz() {}
}

static void run(const std::string& word) {
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  if (equals != std::string::npos) values[name] = std::stoll(word.substr(equals + 1), nullptr, 0);
  const char* original = originals + values["kernel"];
  if (name == "disable") setenv("PASSSEARCH_DISABLE", word.c_str() + equals + 1, 1);
  if (name == "empty") setenv("PASSSEARCH_DISABLE", "", 1);
  if (name == "cache") passsearch_guard_set_cache_config(original, cudaFuncCache(values[name]));
  if (name == "banks") passsearch_guard_set_bank_config(original, cudaSharedMemConfig(values[name]));
  // Copies so many bytes to byte `at` of a variable. They come from `from`, or else each word of them is `member`.
  if (name == "copy" && values[name]) {
    const std::vector<long long> words(1024, values["member"]);
    const void* source = values["from"] ? reinterpret_cast<void*>(values["from"]) : words.data();
    passsearch_guard_copy(variables + values["variable"], source, values[name], values["at"], cudaMemcpyHostToDevice);
  }
  if (name != "launch") return;
  void* arguments[] = {&values["a"], &values["b"], &values["c"], &values["m"], &values["n"]};
  cudaLaunchAttribute attribute = {cudaLaunchAttributeID(values["attribute"])};
  attribute.val.clusterDim = {unsigned(values["value"]), 1, 1};
  const cudaLaunchConfig_t c = {dim3(values["gx"], values["gy"], values["gz"]), dim3(values["bx"], values["by"], values["bz"]),
                                size_t(values["shared"]), cudaStream_t(values["stream"]), &attribute, values["attribute"] != 0};
  const auto launch = values["cooperative"] ? passsearch_guard_launch_cooperative
                      : values["per_thread"] ? passsearch_guard_launch_function_per_thread : passsearch_guard_launch_function;
  if (values["extended"] || values["attribute"])
    (values["per_thread"] ? passsearch_guard_launch_extended_per_thread : passsearch_guard_launch_extended)(&c, original, arguments);
  else
    launch(original, c.gridDim, c.blockDim, arguments, c.dynamicSmemBytes, c.stream);
  std::cout << (values["error"] ? " with an error" : "") << ", ";
}

// It yields to a test's own.
__attribute__((weak)) int main() {
  for (int index = 0; index < 64; ++index)
    passsearch_guard_register(nullptr, originals + index, nullptr, ("k" + std::to_string(index)).c_str(), -1, nullptr, nullptr, nullptr, nullptr, nullptr);
  for (int index = 0; index < 2 && passsearch_guard_register_variable; ++index)
    passsearch_guard_register_variable(nullptr, variables + index, nullptr, index ? "other" : "parcel", 0, 8192, 1, 0);
  std::istringstream input(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  for (std::string line; std::getline(input, line); std::cout << std::endl) {
    if (fork() == 0) {
      std::istringstream words(line);
      for (std::string word; words >> word;) run(word);
      std::exit(0);
    }
    wait(nullptr);
  }
}
