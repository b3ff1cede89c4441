// Folding large constants. Small ones fold as soon as they meet; large ones stay in the graph as
// expressions until the end, so that a weight is read once, straight into its final form.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace graft {

enum class Known {
  at_run_time,
  cheaper_to_compute,  ///< Constant, but larger than what it is made from.
  ahead,
};

/// Judges a node by its operands. `known` is indexed by value id.
Known judge(const Node& node, const std::vector<Known>& known);
/// Extends `known` to every value of `graph`.
void judge_new_nodes(const Graph& graph, std::vector<Known>& known);

/// The constants that `value` is made from.
std::vector<Tensor> ingredients(Value value);
/// Computes a constant expression of primitives into `result`, which has its stored shape.
void fold(Value value, const Tensor& result);

}  // namespace graft
