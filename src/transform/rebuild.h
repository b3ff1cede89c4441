// What every pass does: copy the live part of a graph, with some nodes replaced.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

class Rebuild {
 public:
  explicit Rebuild(const Graph& old);

  /// Calls `translate` for each live node, in order. It gives the node's results in the new graph.
  Graph run(const std::function<Values(const Node&)>& translate,
            const std::function<Value(const Output&)>& translate_output = {});

  Graph& graph() { return graph_; }
  /// What a value of the old graph became.
  Value operator[](Value old) const { return values_[old.id()]; }
  Values operands(const Node& old) const;
  int uses(Value old) const { return uses_[old.id()]; }
  /// The same node, on the new operands.
  Values copy(const Node& old);

 private:
  const Graph& old_;
  Graph graph_;
  std::vector<int> uses_;
  Values values_;
};

/// Replaces composites by their decompositions, until `wanted` picks none.
Graph decomposed(const Graph& graph, const std::function<bool(const Node&)>& wanted);

}  // namespace graft
