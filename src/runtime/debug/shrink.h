// Making a failing graph smaller, a node at a time.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

/// Replaces nodes by inputs, or by their operands, as long as the graph still `fails`. It must have
/// fixed sizes and one output.
Graph shrunk(Graph graph, const std::function<bool(const Graph&)>& fails);

}  // namespace graft
