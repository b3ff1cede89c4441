// Copying nodes from one graph into another, as they come to be needed.
#pragma once

#include <functional>
#include <optional>

#include "ir/graph.h"

namespace graft {

class Transplant {
 public:
  /// `input` gives what stands for the input at a position, and `sizes` what does for each symbol,
  /// unless the graphs share them.
  Transplant(const Graph& from, Graph& to, std::function<Value(size_t)> input,
             std::optional<Shape> sizes = {});

  /// What a value has become. The nodes that it still lacks are copied now, in their order.
  Value operator()(Value old);
  bool has(Value old) const { return static_cast<bool>(values_[old.id()]); }
  /// Null to have it copied again.
  void set(Value old, Value fresh) { values_[old.id()] = fresh; }
  Type type_of(Value old) const;

  /// May change the origins of each copy.
  std::function<void(Origins&)> relabel;

 private:
  Values copy(const Node& node);

  const Graph& from_;
  Graph& to_;
  const std::function<Value(size_t)> input_;
  const std::optional<Shape> sizes_;
  Values values_;
};

}  // namespace graft
