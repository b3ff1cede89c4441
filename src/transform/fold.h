// Folding large constants. Small ones fold as soon as they meet; large ones stay in the graph as
// expressions until the end, so that a weight is read once, straight into its final form.
#pragma once

#include <map>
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

/// The same for equal constant expressions, in any graph, while their ingredients live.
uint64_t fingerprint(Value value);

/// By value id. The tensors are plain: only a finished weight takes its layout.
using Folded = std::map<int, Tensor>;

/// The constants that the values are made from.
std::vector<Tensor> ingredients(const Values& values);
/// Computes what constant expressions have in common, which each would otherwise compute again.
Folded fold_shared(const Values& values);
/// Computes a constant expression of primitives into `result`, which has its stored shape. The
/// pages of a file that this reads are given back. A constant with a layout, as a compiled model
/// has them, is in that layout already.
void fold(Value value, const Tensor& result, const Folded& shared = {});

}  // namespace graft
