// What a device may answer. `ref` gives each result, and interval arithmetic over the same
// primitives gives how far rounding can take a correct kernel from it. So no case has a tolerance
// of its own: it follows from the types, the lengths of the sums, and the numbers at hand.
#pragma once

#include "inspect/conform/sample.h"

namespace graft::conform {

struct Expected {
  Tensor value;
  /// By element. They are empty if nothing was rounded, and ignore a NaN unless all is NaN.
  std::vector<double> low, high;

  bool is_exact() const { return low.empty(); }
};

/// For each output.
std::vector<Expected> expected_results(const Sample& sample);
/// Only the values, for a graph of primitives of fixed sizes.
Tensors reference_results(const Graph& graph, const Tensors& operands);

/// How many terms a sum or a product has for each result, at most; 0 if the node is neither.
int64_t term_count(const Node& node);

}  // namespace graft::conform
