// The nodes that one kernel computes.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// A fused region walks over its `domain`. Each node of its *spine* yields one element at each
/// point, or at each row of a reduction, and may be stored. The other nodes feed the spine: they
/// are computed at whatever index is asked of them.
struct Region {
  /// In `spine`: the node is indexed by the domain itself.
  static constexpr int no_leader = -1;

  std::vector<const Node*> nodes;  ///< In the graph's order.
  Values inputs, outputs;
  Values weights;  ///< Those of the inputs that are the same in every run.

  /// The matmul, convolution, attention or first reduction; failing that, the spine's first node.
  const Node* anchor = nullptr;
  Shape domain;
  /// By node id: the operand whose index a node follows.
  std::map<int, int> spine;
  /// Outputs that may be given the memory of an input, each with that input.
  std::vector<std::pair<Value, Value>> in_place;
};

/// How a kernel needs the tensors of one node to lie in memory.
struct Terms {
  struct Operand {
    std::optional<Layout> layout;  ///< Any, if not set.
    /// Whether a view will do, if it has the layout's innermost axis dense and the next one even.
    bool strided = false;
  };

  std::vector<Operand> operands;  ///< Empty if there are no demands.
  std::vector<Layout> results;    ///< Empty if they may be any.
};

}  // namespace graft
