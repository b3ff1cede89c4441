// Runs of ops that a half would ruin, though each of them alone could bear it.
#pragma once

#include "ir/graph.h"

namespace graft {

/// By node id: the parts of a norm that is spelt out. They lead from a square, a power or a sum to
/// the root, logarithm, division or further sum that takes it up.
std::vector<bool> find_norm_parts(const Graph& graph, const std::vector<bool>& is_data);

/// By node id: what leads to a whole number since the last product or sum, and what else reads
/// that. Near 1,000, halves lie half a pixel apart.
std::vector<bool> find_coordinates(const Graph& graph);

}  // namespace graft
