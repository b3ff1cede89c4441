// Other orders for the nodes of a graph, which its kernels then follow.
#pragma once

#include "ir/graph.h"

namespace graft {

enum class Order { depth_first, breadth_first };

/// Nothing moves past a collective, or from one pass of a training step into another.
Graph reordered(const Graph& graph, Order order);

}  // namespace graft
