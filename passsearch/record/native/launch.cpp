#include "launch.hpp"

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <tuple>
#include <utility>

#include "graphs.hpp"
#include "save.hpp"
#include "variation.hpp"

namespace passsearch {

thread_local bool is_recorder_thread = false;

namespace {

// Within a size class, launches 1, 3, 24, 192 and so on are saved. A first launch often changes nothing.
constexpr uint64_t kSecondSave = 3, kSaveSpacing = 8;
// So many launches that begin a phase are saved too: their small arguments differ from those of the two before.
// A wider argument may be a pointer, and a counter changes at every launch.
constexpr unsigned kPhaseSaves = 3;
constexpr size_t kSmallArgumentBytes = 4;
// A variant serves one block shape, so each has its own allowance. As in record/selection.py.
constexpr size_t kMostBlockShapes = 8;

struct History {
  struct Class {
    uint64_t launches = 0, next_save = 1;
    std::string small_arguments;
    bool have_repeated = false;
  };
  std::map<std::tuple<Dim3, int, bool>, Class> classes;
  std::map<Dim3, unsigned> saves;
  uint64_t launches = 0;
  unsigned phase_saves = 0;
  // Known from the first save on, since asking the driver inside a callback could load a module unseen.
  std::vector<size_t> argument_sizes;
  bool is_abandoned = false;
};

struct State {
  std::mutex mutex;
  std::map<CUfunction, History> histories;
  // Shared by every launch and every start of a stream capture; held alone while a launch is saved.
  std::shared_timed_mutex gpu;
  std::atomic<int> open_captures = 0;
};

State& state() {
  static State* kept = new State;
  return *kept;
}

thread_local Save* current_save = nullptr;
// The graph that the current launch is captured into, if so.
thread_local CUgraph current_graph = nullptr;
thread_local bool shares_gpu = false;

template <class Parameters>
Launch plain_launch(const void* raw, bool cooperative) {
  const auto& p = *static_cast<const Parameters*>(raw);
  return {p.f, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes, p.hStream, p.kernelParams,
          {cooperative, false, false, {}}};
}

Launch read_launch(CUpti_CallbackId call, const void* raw) {
  if (call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel || call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz)
    return plain_launch<cuLaunchKernel_params>(raw, false);
  if (call != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx && call != CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz)
    return plain_launch<cuLaunchCooperativeKernel_params>(raw, true);
  const auto& p = *static_cast<const cuLaunchKernelEx_params*>(raw);
  const CUlaunchConfig& c = *p.config;
  Launch launch{p.f, {c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ}, c.sharedMemBytes, c.hStream, p.kernelParams};
  for (const CUlaunchAttribute* a = c.attrs; a != c.attrs + c.numAttrs; ++a) launch.attributes.add(a->id, a->value);
  return launch;
}

bool begins_phase(const Launch& launch, const std::vector<size_t>& sizes, History::Class& alike) {
  std::string small;
  for (size_t index = 0; launch.arguments && !launch.in_graph && index < sizes.size(); ++index)
    if (sizes[index] <= kSmallArgumentBytes) small.append(static_cast<const char*>(launch.arguments[index]), sizes[index]);
  const bool is_same = alike.launches && small == alike.small_arguments;
  alike.small_arguments = std::move(small);
  return std::exchange(alike.have_repeated, is_same) && !is_same;
}

// Returns the launch's ordinal if it is to be saved, else 0.
uint64_t choose(const Launch& launch, const char* symbol) {
  const std::lock_guard lock(state().mutex);
  History& history = state().histories[launch.function];
  if (!history.launches++) history.is_abandoned = !settings().kernels.count(symbol);
  if (history.is_abandoned || (history.saves.size() == kMostBlockShapes && !history.saves.count(launch.block))) return 0;
  note_variation(symbol, launch, history.argument_sizes);
  unsigned& saves = history.saves[launch.block];
  History::Class& alike = history.classes[{launch.block, size_class(launch.grid), launch.in_graph}];
  const bool is_new_phase = history.phase_saves < kPhaseSaves && begins_phase(launch, history.argument_sizes, alike);
  // Half of the allowance is kept for sizes that have not been seen yet.
  const bool is_new_size = alike.next_save == 1;
  const bool is_due = ++alike.launches >= alike.next_save && saves < (is_new_size ? 2 : 1) * settings().saves_per_kernel;
  if (!is_due && !is_new_phase) return 0;
  if (state().open_captures) {
    if (history.launches == 1) write_skip(symbol, "it was launched while another stream was being captured into a graph");
    return 0;
  }
  if (is_due) alike.next_save = is_new_size ? kSecondSave : alike.launches * kSaveSpacing;
  (is_due ? saves : history.phase_saves) += 1;
  return history.launches;
}

// The saved launch itself starts its class's first phase.
void note_argument_sizes(const Save& save) {
  const std::lock_guard lock(state().mutex);
  History& history = state().histories[save.launch.function];
  if (!history.argument_sizes.empty()) return;
  for (const std::string& argument : save.arguments) history.argument_sizes.push_back(argument.size());
  note_variation(save.symbol.c_str(), save.launch, history.argument_sizes);
  begins_phase(save.launch, history.argument_sizes, history.classes[{save.launch.block, size_class(save.launch.grid), false}]);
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

CUgraph capturing_graph(CUpti_CallbackId call, CUstream stream) {
  const bool is_per_thread = call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz || call == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz ||
                             call == CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz;
  if (!stream && is_per_thread) stream = CU_STREAM_PER_THREAD;
  CUstreamCaptureStatus status;
  CUgraph graph = nullptr;
  if (!state().open_captures || !stream || DRIVER(cuStreamGetCaptureInfo)(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr)) return nullptr;
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

// On success the GPU is this thread's alone.
bool takes_gpu() {
  const auto patience = std::chrono::duration<double>(settings().wait_seconds);
  if (!state().gpu.try_lock_until(std::chrono::system_clock::now() + patience)) return false;
  if (!state().open_captures) return true;
  state().gpu.unlock();
  return false;
}

void share_gpu() {
  state().gpu.lock_shared();
  shares_gpu = true;
}

void enter_launch(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  const Launch launch = read_launch(call, data.functionParams);
  if (!data.symbolName) return share_gpu();
  if ((current_graph = capturing_graph(call, launch.stream))) {
    if (settings().kernels.count(data.symbolName)) current_save = new Save{data.symbolName, launch};
    return share_gpu();
  }
  if (const uint64_t ordinal = choose(launch, data.symbolName); ordinal && takes_gpu()) {
    auto save = std::unique_ptr<Save>(new Save{data.symbolName, launch, ordinal});
    if (attempt(begin_save, *save, data.context)) {
      note_argument_sizes(*save);
      current_save = save.release();
      return;
    }
    state().gpu.unlock();
  }
  share_gpu();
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
  const std::unique_ptr<Save> save{std::exchange(current_save, nullptr)};
  if (!save) return;
  if (!current_graph) {
    if (succeeded(data)) attempt(finish_save, *save, data.context);
    state().gpu.unlock();
  } else if (succeeded(data)) {
    save->launch.in_graph = true;
    read_arguments(*save);
    add_node(current_graph, *save);
  }
}

std::vector<CUpti_CallbackId> graph_launch_calls() { return {CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz}; }

void on_graph_launch_call(const CUpti_CallbackData& data) {
  if (data.callbackSite == CUPTI_API_ENTER) return share_gpu();
  if (std::exchange(shares_gpu, false)) state().gpu.unlock_shared();
  const Nodes nodes = nodes_of(static_cast<const cuGraphLaunch_params*>(data.functionParams)->hGraph);
  if (!nodes || !succeeded(data)) return;
  for (const Save& node : *nodes) {
    if (const uint64_t ordinal = choose(node.launch, node.symbol.c_str()); ordinal && takes_gpu()) {
      Save save = node;
      save.ordinal = ordinal;
      attempt(save_node, save, data.context);
      state().gpu.unlock();
    }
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
