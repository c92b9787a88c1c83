// The driver loads this library through CUDA_INJECTION64_PATH. Nothing here may disturb the application.
#include <algorithm>

#include "allocations.hpp"
#include "caches.hpp"
#include "graphs.hpp"
#include "launch.hpp"
#include "modules.hpp"
#include "output.hpp"
#include "profile.hpp"

namespace passsearch {
namespace {

bool is_among(const std::vector<CUpti_CallbackId>& calls, CUpti_CallbackId call) {
  return std::find(calls.begin(), calls.end(), call) != calls.end();
}

void on_driver_call(CUpti_CallbackId call, const CUpti_CallbackData& data) {
  static const auto* launches = new auto(launch_calls());
  static const auto* captures = new auto(stream_capture_calls());
  static const auto* graph_launches = new auto(graph_launch_calls());
  static const auto* graphs = new auto(graph_calls());
  static const auto* caches = new auto(cache_calls());
  if (is_among(*launches, call)) return on_launch_call(call, data);
  if (is_among(*captures, call)) return on_stream_capture_call(call, data);
  if (is_among(*graph_launches, call)) return on_graph_launch_call(data);
  if (data.callbackSite != CUPTI_API_EXIT || *static_cast<const CUresult*>(data.functionReturnValue)) return;
  if (is_among(*graphs, call)) return follow_graph_call(call, data.functionParams);
  if (is_among(*caches, call)) return follow_cache_call(call, data.functionParams);
  if (call != CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadData) return follow_allocation_call(call, data.functionParams);
  const auto& load = *static_cast<const cuLibraryLoadData_params*>(data.functionParams);
  note_library(*load.library, load.code);
}

void on_resource(CUpti_CallbackId event, const CUpti_ResourceData& data) {
  if (event != CUPTI_CBID_RESOURCE_MODULE_LOADED) return note_context(data.context, event == CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  note_cubin({module->pCubin, module->cubinSize});
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  try {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    } else if (!is_recorder_thread) {
      on_driver_call(id, *static_cast<const CUpti_CallbackData*>(data));
    }
  } catch (const std::exception& error) {
    write_skip("", error.what());
  }
}

void start() {
  write_event("start", "{}");
  CUpti_SubscriberHandle subscriber;
  const CUptiResult status = CUPTI(cuptiSubscribe)(&subscriber, on_callback, nullptr);
  if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) throw Skip("another profiler already uses CUPTI; run without it");
  if (status != CUPTI_SUCCESS) throw Skip("CUPTI does not start (error " + std::to_string(status) + "); it may not match the driver");
  start_profile();
  for (const CUpti_CallbackId event : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING})
    CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, event);
  if (settings().kernels.empty()) return;
  const std::vector<CUpti_CallbackId> loads{CUPTI_DRIVER_TRACE_CBID_cuLibraryLoadData};
  for (const auto& calls : {launch_calls(), stream_capture_calls(), graph_launch_calls(), graph_calls(), cache_calls(), allocation_calls(), loads})
    for (const CUpti_CallbackId call : calls) CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, call);
  CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
}

}  // namespace
}  // namespace passsearch

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  try {
    passsearch::start();
  } catch (const std::exception& error) {
    passsearch::write_skip("", error.what());
  }
  return 1;
}
