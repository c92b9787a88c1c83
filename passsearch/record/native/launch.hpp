// Chooses which launches to save, and saves them.
#pragma once
#include <future>
#include <vector>

#include "cuda_api.hpp"

namespace passsearch {

std::vector<CUpti_CallbackId> launch_calls();
std::vector<CUpti_CallbackId> stream_capture_calls();
std::vector<CUpti_CallbackId> graph_launch_calls();
void on_graph_launch_call(const CUpti_CallbackData& data);
void on_launch_call(CUpti_CallbackId call, const CUpti_CallbackData& data);
void on_stream_capture_call(CUpti_CallbackId call, const CUpti_CallbackData& data);

// Set on the recorder's own threads, whose driver calls are not the application's.
extern thread_local bool is_recorder_thread;

// CUPTI reports nothing that happens inside a callback, such as the lazy loading of a module.
template <class Work>
void on_own_thread(CUcontext context, Work work) {
  std::async(std::launch::async, [&] {
    is_recorder_thread = true;
    require(DRIVER(cuCtxSetCurrent)(context), "using the application's context");
    work();
  }).get();
}

}  // namespace passsearch
