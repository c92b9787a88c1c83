// The launches that were captured into each graph. Nodes that are added by hand pass no guard, and are left out.
#pragma once
#include <memory>
#include <vector>

#include "save.hpp"

namespace passsearch {

using Nodes = std::shared_ptr<const std::vector<Save>>;

void add_node(CUgraph graph, const Save& node);
// Null if it has none.
Nodes nodes_of(CUgraphExec runnable);

std::vector<CUpti_CallbackId> graph_calls();
void follow_graph_call(CUpti_CallbackId call, const void* parameters);

}  // namespace passsearch
