#include "graphs.hpp"

#include <map>
#include <mutex>
#include <utility>

namespace passsearch {
namespace {

struct Graphs {
  std::mutex mutex;
  std::map<CUgraph, std::vector<Save>> captured;
  std::map<CUgraphExec, Nodes> runnable;
  bool has_seen_edit = false;
};

Graphs& graphs() {
  static Graphs* kept = new Graphs;
  return *kept;
}

void instantiate(CUgraphExec runnable, CUgraph graph) {
  graphs().runnable[runnable] = std::make_shared<const std::vector<Save>>(graphs().captured[graph]);
}

void note_edit() {
  // The arguments that were captured are no longer those that run.
  graphs().runnable.clear();
  graphs().captured.clear();
  if (!std::exchange(graphs().has_seen_edit, true)) write_event("graph-edit", "{}");
}

}  // namespace

// Each call, with what it does to the graphs. `p` is the call's parameters.
#define GRAPH_CALLS(ON)                                                                     \
  ON(cuGraphInstantiate, instantiate(*p.phGraphExec, p.hGraph))                             \
  ON(cuGraphInstantiate_v2, instantiate(*p.phGraphExec, p.hGraph))                          \
  ON(cuGraphInstantiateWithFlags, instantiate(*p.phGraphExec, p.hGraph))                    \
  ON(cuGraphInstantiateWithParams, instantiate(*p.phGraphExec, p.hGraph))                   \
  ON(cuGraphInstantiateWithParams_ptsz, instantiate(*p.phGraphExec, p.hGraph))              \
  ON(cuGraphExecUpdate, instantiate(p.hGraphExec, p.hGraph))                                \
  ON(cuGraphExecUpdate_v2, instantiate(p.hGraphExec, p.hGraph))                             \
  ON(cuGraphClone, graphs().captured[*p.phGraphClone] = graphs().captured[p.originalGraph]) \
  ON(cuGraphDestroy, graphs().captured.erase(p.hGraph))                                     \
  ON(cuGraphExecDestroy, graphs().runnable.erase(p.hGraphExec))                             \
  ON(cuGraphKernelNodeSetParams, note_edit())                                               \
  ON(cuGraphKernelNodeSetParams_v2, note_edit())                                            \
  ON(cuGraphKernelNodeSetAttribute, note_edit())                                            \
  ON(cuGraphExecKernelNodeSetParams, note_edit())                                           \
  ON(cuGraphExecKernelNodeSetParams_v2, note_edit())                                        \
  ON(cuGraphNodeSetParams, if (p.nodeParams->type == CU_GRAPH_NODE_TYPE_KERNEL) note_edit()) \
  ON(cuGraphExecNodeSetParams, if (p.nodeParams->type == CU_GRAPH_NODE_TYPE_KERNEL) note_edit())

std::vector<CUpti_CallbackId> graph_calls() {
#define LIST(name, effect) CUPTI_DRIVER_TRACE_CBID_##name,
  return {GRAPH_CALLS(LIST)};
}

void follow_graph_call(CUpti_CallbackId call, const void* parameters) {
#define FOLLOW(name, effect)                                                         \
  case CUPTI_DRIVER_TRACE_CBID_##name: {                                             \
    [[maybe_unused]] const auto& p = *static_cast<const name##_params*>(parameters); \
    effect;                                                                          \
    return;                                                                          \
  }
  const std::lock_guard lock(graphs().mutex);
  switch (call) { GRAPH_CALLS(FOLLOW) }
}

void add_node(CUgraph graph, const Save& node) {
  const std::lock_guard lock(graphs().mutex);
  graphs().captured[graph].push_back(node);
}

Nodes nodes_of(CUgraphExec runnable) {
  const std::lock_guard lock(graphs().mutex);
  const auto found = graphs().runnable.find(runnable);
  return found == graphs().runnable.end() ? nullptr : found->second;
}

}  // namespace passsearch
