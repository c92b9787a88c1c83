// Stands in for both the driver and CUPTI, so that the real recorder runs with no GPU. Device memory is the host's.
// A test calls `mock_*` through ctypes, as an application would call the runtime.
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

struct Kernel {
  std::string symbol;
  std::vector<size_t> sizes;
  int carveout = -1;
};
using Work = std::function<void()>;

static CUpti_CallbackFunc subscriber;
static std::map<int, bool> is_enabled;
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc give_back;
static std::vector<CUpti_ActivityKernel9>& timed = *new std::vector<CUpti_ActivityKernel9>;
static size_t records_read;
static std::vector<Work>* capture;
static const CUstream kStream = CUstream(0x70);

// Tells the recorder before and after.
static void call(CUpti_CallbackId id, const void* parameters, const Work& work = [] {}, const char* symbol = nullptr) {
  CUresult status = CUDA_SUCCESS;
  CUpti_CallbackData data = {CUPTI_API_ENTER, "", parameters, &status, symbol};
  if (is_enabled[id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  work();
  data.callbackSite = CUPTI_API_EXIT;
  if (is_enabled[id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}
#define CALL(name, work, ...)                        \
  {                                                  \
    const name##_params parameters = {__VA_ARGS__};  \
    call(CUPTI_DRIVER_TRACE_CBID_##name, &parameters, [&] { work; }); \
  }

#define ANSWERS(name, result) extern "C" int answers_##name() __asm__(#name); int answers_##name() { return result; }
ANSWERS(cuptiActivityEnable, 0) ANSWERS(cuptiActivityGetNumDroppedRecords, 0) ANSWERS(cuCtxSetCurrent, 0)
ANSWERS(cuEventCreate, 0) ANSWERS(cuEventDestroy_v2, 0) ANSWERS(cuCtxRecordEvent, 0) ANSWERS(cuEventQuery, 0)
ANSWERS(cuStreamCreate, 0) ANSWERS(cuStreamDestroy_v2, 0) ANSWERS(cuStreamSynchronize, 0) ANSWERS(cuCtxGetDevice, 0)
ANSWERS(cuModuleUnload, 0) ANSWERS(cuModuleGetFunction, 0) ANSWERS(cuFuncSetAttribute, 0)
ANSWERS(cuDeviceGetName, 0) ANSWERS(cuFuncGetModule, 0) ANSWERS(cuKernelGetLibrary, 1) ANSWERS(cuMemGetAddressRange_v2, 1)

extern "C" {
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) { return subscriber = callback, CUPTI_SUCCESS; }

CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return is_enabled[id] |= domain == CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  return lend = request, give_back = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t) {
  uint8_t* buffer;
  size_t size, limit;
  lend(&buffer, &size, &limit);
  return give_back(nullptr, 0, buffer, size, size), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t*, size_t, CUpti_Activity** record) {
  if (records_read == timed.size()) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(&timed[records_read++]), CUPTI_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute name, CUdevice) {
  return *value = name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0, CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t*, size_t* size) {
  const auto& sizes = reinterpret_cast<Kernel*>(function)->sizes;
  return index < sizes.size() ? (*size = sizes[index], CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE;
}

static CUfunc_cache device_cache;
CUresult cuCtxGetCacheConfig(CUfunc_cache* config) { return *config = device_cache, CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction function) { return *value = reinterpret_cast<Kernel*>(function)->carveout, CUDA_SUCCESS; }

void mock_prefer(Kernel* kernel, CUfunc_cache of_device, CUfunc_cache of_kernel, int carveout) {
  device_cache = of_device, kernel->carveout = carveout;
  CALL(cuFuncSetCacheConfig, , CUfunction(kernel), of_kernel);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
  return std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), size), CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph* graph, const CUgraphNode**, const CUgraphEdgeData**, size_t*) {
  *status = CUstreamCaptureStatus(capture && stream == kStream);
  return *graph = CUgraph(capture), CUDA_SUCCESS;
}

// Only a probe is loaded. It finds what `mock_probe` says, and gives up without that.
static uint64_t probe_ranges[64], probe_spans[16] = {1};
void mock_probe(const uint64_t* words, int count) { std::memcpy(probe_spans, words, 8 * count); }
CUresult cuModuleLoadData(CUmodule*, const void* ptx) { return CUresult(!std::strstr(static_cast<const char*>(ptx), ".entry passsearch_probe(")); }

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* size, CUmodule, const char* name) {
  const bool is_spans = std::strstr(name, "_spans");
  *address = CUdeviceptr(is_spans ? probe_spans : probe_ranges), *size = is_spans ? 40 : sizeof probe_ranges;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void** arguments, void**) {
  const uint64_t y = *static_cast<uint64_t*>(arguments[0]);
  return CUresult(probe_ranges[0] != 1 || y < probe_ranges[1] || y >= probe_ranges[2]);
}

// An object is the address of its description, and an array that of 8 by 4 floats.
CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject object) { return *resource = *reinterpret_cast<CUDA_RESOURCE_DESC*>(object), CUDA_SUCCESS; }
CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampler, CUtexObject) { return sampler->filterMode = CU_TR_FILTER_MODE_LINEAR, sampler->borderColor[3] = 2, CUDA_SUCCESS; }
CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray) { return *shape = {8, 4, 0, CU_AD_FORMAT_FLOAT, 1, 0}, CUDA_SUCCESS; }
CUresult cuMemcpy3D(const CUDA_MEMCPY3D* copy) { return std::memcpy(copy->dstHost, copy->srcArray, copy->WidthInBytes * copy->Height * copy->Depth), CUDA_SUCCESS; }

CUDA_RESOURCE_DESC* mock_texture(int kind, CUdeviceptr address, size_t size) {
  auto* resource = new CUDA_RESOURCE_DESC{CUresourcetype(kind)};
  resource->res.linear = {address, CU_AD_FORMAT_FLOAT, 1, size};
  return resource;
}

void mock_start(const char* cubin, size_t size) {
  reinterpret_cast<int (*)()>(dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
  CUpti_ModuleResourceData module = {0, size, cubin};
  CUpti_ResourceData data = {};
  data.resourceDescriptor = &module;
  subscriber(nullptr, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &data);
}

CUdeviceptr mock_allocate(size_t size) {
  // Far from Python's own memory, and apart from one another.
  static CUdeviceptr next = 0x200000000000;
  CUdeviceptr address = CUdeviceptr(mmap((void*)next, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  next += (size >> 21 << 21) + (4 << 20);
  CALL(cuMemAlloc_v2, , &address, size);
  return address;
}

Kernel* mock_kernel(const char* symbol, const size_t* sizes, int count) { return new Kernel{symbol, {sizes, sizes + count}}; }

// `body` does the kernel's work.
void mock_launch(Kernel* kernel, unsigned blocks, unsigned threads, void** arguments, int attribute, void (*body)()) {
  const Work run = [=] {
    CUpti_ActivityKernel9& record = timed.emplace_back();
    record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, record.name = kernel->symbol.c_str();
    // Each works for 1,000 ns after the one before. Some begin earlier: to wait for it, or beside it in another stream.
    const bool is_beside = attribute == CU_LAUNCH_ATTRIBUTE_PRIORITY;
    const bool is_early = is_beside || attribute == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    record.end = 1000 * (timed.size() + 1), record.start = record.end - (is_early ? 1900 : 1000), record.streamId = is_beside;
    record.gridX = blocks, record.blockX = threads, record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
    body();
  };
  CUlaunchAttribute given = {CUlaunchAttributeID(attribute)};
  given.value.cooperative = 1;
  const CUlaunchConfig config = {blocks, 1, 1, threads, 1, 1, 0, kStream, &given, 1};
  const cuLaunchKernelEx_params parameters = {&config, CUfunction(kernel), arguments};
  call(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &parameters, [&] { capture ? capture->push_back(run) : run(); }, kernel->symbol.c_str());
}

void mock_begin_capture() { CALL(cuStreamBeginCapture_v2, capture = new std::vector<Work>, kStream); }

CUgraphExec mock_end_capture(CUgraphExec updated) {
  CUgraph graph = CUgraph(capture);
  CUgraphExec runnable = updated ? updated : CUgraphExec(new std::vector<Work>);
  *reinterpret_cast<std::vector<Work>*>(runnable) = *capture;
  CALL(cuStreamEndCapture, capture = nullptr, kStream, &graph);
  if (updated) CALL(cuGraphExecUpdate_v2, , runnable, graph) else CALL(cuGraphInstantiateWithFlags, , &runnable, graph);
  CALL(cuGraphDestroy, , graph);
  return runnable;
}

void mock_launch_graph(CUgraphExec runnable) { CALL(cuGraphLaunch, for (const Work& work : *reinterpret_cast<std::vector<Work>*>(runnable)) work(), runnable); }
void mock_edit_graph(CUgraphExec runnable) { CALL(cuGraphExecKernelNodeSetParams_v2, , runnable); }
}
