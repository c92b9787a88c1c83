#include "launch.hpp"

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "modules.hpp"
#include "output.hpp"
#include "snapshot.hpp"

namespace passsearch {

thread_local bool is_recorder_thread = false;

namespace {

// Within a size class, launches 1, 3, 24, 192 and so on are saved. A first launch often changes nothing.
constexpr uint64_t kSecondSave = 3, kSaveSpacing = 8;

struct Launch {
  CUfunction function;
  Dim3 grid, block;
  unsigned shared_bytes;
  void** arguments;
  Dim3 cluster = {};
  bool cooperative = false, extended = false;
};

struct History {
  struct Class {
    uint64_t launches = 0, next_save = 1;
  };
  std::map<std::pair<Dim3, int>, Class> classes;
  uint64_t launches = 0;
  unsigned saves = 0;
  bool is_abandoned = false;
};

struct Save {
  std::string symbol;
  Launch launch;
  uint64_t ordinal;
  CUlibrary library = nullptr;
  std::vector<std::string> arguments = {};
  Snapshot snapshot = {};
};

struct State {
  std::mutex mutex;
  std::map<CUfunction, History> histories;
  // Shared by every launch and every start of a stream capture; held alone while a launch is saved.
  std::shared_timed_mutex gpu;
  std::atomic<int> open_captures = 0;
  std::once_flag has_described_gpu;
};

State& state() {
  static State* kept = new State;
  return *kept;
}

thread_local Save* current_save = nullptr;
thread_local bool shares_gpu = false;

template <class Parameters>
Launch plain_launch(const void* raw, bool cooperative) {
  const auto& p = *static_cast<const Parameters*>(raw);
  return {p.f, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes, p.kernelParams, {}, cooperative};
}

Launch read_launch(CUpti_CallbackId call, const void* raw) {
  if (call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel || call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz)
    return plain_launch<cuLaunchKernel_params>(raw, false);
  if (call != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx && call != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz)
    return plain_launch<cuLaunchCooperativeKernel_params>(raw, true);
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(raw);
  const CUlaunchConfig& c = *p.config;
  Launch launch{p.f, {c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ}, c.sharedMemBytes, p.kernelParams};
  launch.extended = true;
  for (const CUlaunchAttribute* a = c.attrs; a != c.attrs + c.numAttrs; ++a) {
    if (a->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) launch.cooperative = a->value.cooperative;
    if (a->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) launch.cluster = {a->value.clusterDim.x, a->value.clusterDim.y, a->value.clusterDim.z};
  }
  return launch;
}

// Returns the launch's ordinal if it is to be saved, else 0.
uint64_t choose(const Launch& launch, const char* symbol) {
  const std::lock_guard lock(state().mutex);
  History& history = state().histories[launch.function];
  if (!history.launches++) history.is_abandoned = !settings().kernels.count(symbol);
  if (history.is_abandoned) return 0;
  History::Class& alike = history.classes[{launch.block, size_class(launch.grid)}];
  if (++alike.launches < alike.next_save) return 0;
  // Half of the allowance is kept for sizes that have not been seen yet.
  const bool is_new_size = alike.next_save == 1;
  if (history.saves >= (is_new_size ? 2 : 1) * settings().saves_per_kernel) return 0;
  if (state().open_captures) {
    if (history.launches == 1) write_skip(symbol, "it was launched while a stream was being captured into a graph");
    return 0;
  }
  alike.next_save = is_new_size ? kSecondSave : alike.launches * kSaveSpacing;
  history.saves += 1;
  return history.launches;
}

void read_arguments(Save& save) {
  const auto kernel = reinterpret_cast<CUkernel>(save.launch.function);
  size_t offset, size;
  for (size_t index = 0;; ++index) {
    const CUresult status = save.library ? DRIVER(cuKernelGetParamInfo)(kernel, index, &offset, &size)
                                         : DRIVER(cuFuncGetParamInfo)(save.launch.function, index, &offset, &size);
    if (status != CUDA_SUCCESS) return;
    if (!save.launch.arguments) throw Skip("its arguments were passed as one buffer");
    save.arguments.emplace_back(static_cast<const char*>(save.launch.arguments[index]), size);
  }
}

void find_variables(Save& save) {
  CUmodule module = nullptr;
  if (!save.library) require(DRIVER(cuFuncGetModule)(&module, save.launch.function), "finding the kernel's module");
  for (const std::string& name : settings().kernels.at(save.symbol)) {
    CUdeviceptr address;
    size_t size;
    const bool is_found = module ? !DRIVER(cuModuleGetGlobal)(&address, &size, module, name.c_str())
                                 : !DRIVER(cuLibraryGetGlobal)(&address, &size, save.library, name.c_str()) ||
                                       !DRIVER(cuLibraryGetManaged)(&address, &size, save.library, name.c_str());
    if (is_found) save.snapshot.add_variable(name, address, size);
  }
}

void describe_gpu() {
  CUdevice device;
  char name[256] = {};
  int major = 0, minor = 0;
  require(DRIVER(cuCtxGetDevice)(&device), "finding the GPU");
  DRIVER(cuDeviceGetName)(name, sizeof name - 1, device);
  DRIVER(cuDeviceGetAttribute)(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  DRIVER(cuDeviceGetAttribute)(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  write_event("gpu", json_object({{"name", quoted(name)}, {"capability", std::to_string(10 * major + minor)}}));
}

void begin_save(Save& save, CUcontext context) {
  std::call_once(state().has_described_gpu, describe_gpu);
  wait_for_idle(context);
  if (DRIVER(cuKernelGetLibrary)(&save.library, reinterpret_cast<CUkernel>(save.launch.function))) save.library = nullptr;
  read_arguments(save);
  find_variables(save);
  save.snapshot.save_before(save.arguments);
}

std::string hexadecimal(const std::string& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

void finish_save(Save& save, CUcontext context) {
  wait_for_idle(context);
  save.snapshot.save_after();
  const Launch& launch = save.launch;
  std::vector<std::string> arguments, cubins;
  for (const std::string& bytes : save.arguments) arguments.push_back(quoted(hexadecimal(bytes)));
  for (const std::string& blob : cubins_with(save.symbol)) cubins.push_back(quoted(blob));
  const std::string geometry = json_object({{"grid", json_list(launch.grid)},
                                            {"block", json_list(launch.block)},
                                            {"shared_bytes", std::to_string(launch.shared_bytes)},
                                            {"cluster", launch.cluster[0] ? json_list(launch.cluster) : "null"},
                                            {"cooperative", launch.cooperative ? "true" : "false"},
                                            {"extended", launch.extended ? "true" : "false"},
                                            {"arguments", json_list(arguments)}});
  write_event("launch", json_object({{"symbol", quoted(save.symbol)},
                                     {"ordinal", std::to_string(save.ordinal)},
                                     {"cubins", json_list(cubins)},
                                     {"fatbin_checksum", fatbin_checksum(save.library)},
                                     {"launch", geometry},
                                     {"buffers", save.snapshot.json()}}));
}

// Returns whether the step worked. A kernel that could not be saved once is not tried again.
bool attempt(void (*step)(Save&, CUcontext), Save& save, CUcontext context) {
  try {
    on_own_thread(context, [&] { step(save, context); });
    return true;
  } catch (const std::exception& error) {
    write_skip(save.symbol, error.what());
    const std::lock_guard lock(state().mutex);
    state().histories[save.launch.function].is_abandoned = true;
    return false;
  }
}

void enter_launch(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const Launch launch = read_launch(call, data.functionParams);
  const uint64_t ordinal = data.symbolName ? choose(launch, data.symbolName) : 0;
  const auto patience = std::chrono::duration<double>(settings().wait_seconds);
  if (ordinal && state().gpu.try_lock_until(std::chrono::system_clock::now() + patience)) {
    auto save = std::unique_ptr<Save>(new Save{data.symbolName, launch, ordinal});
    if (!state().open_captures && attempt(begin_save, *save, data.context)) {
      current_save = save.release();
      return;
    }
    state().gpu.unlock();
  }
  state().gpu.lock_shared();
  shares_gpu = true;
}

bool succeeded(const CUpti_CallbackData& data) { return *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS; }

}  // namespace

std::vector<CUpti_CallbackId> launch_calls() {
  return {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,   CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz};
}

std::vector<CUpti_CallbackId> stream_capture_calls() {
  return {CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2,     CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph, CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph_ptsz,
          CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture,          CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz};
}

void on_launch_call(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  if (data.callbackSite == CUPTI_API_ENTER) return enter_launch(call, data);
  if (std::exchange(shares_gpu, false)) state().gpu.unlock_shared();
  if (const std::unique_ptr<Save> save{std::exchange(current_save, nullptr)}) {
    if (succeeded(data)) attempt(finish_save, *save, data.context);
    state().gpu.unlock();
  }
}

void on_stream_capture_call(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const bool ends = call == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture || call == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture_ptsz;
  if (data.callbackSite == CUPTI_API_ENTER) {
    const std::shared_lock wait_for_saves(state().gpu);
    if (!ends) ++state().open_captures;
    return;
  }
  const CUresult status = *static_cast<const CUresult*>(data.functionReturnValue);
  const bool has_ended = status == CUDA_SUCCESS || status == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
                         status == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  if (ends ? has_ended : status != CUDA_SUCCESS) --state().open_captures;
}

}  // namespace passsearch
