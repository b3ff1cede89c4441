// Whether the numbers that a model spells out fit in a narrower type, and how far those that do
// not are felt.
#pragma once

#include <cmath>

#include "transform/fold.h"

namespace graft {

/// By value id: whether it depends on a float that the caller gave, or on a row of a table. Other
/// floats are weights, masks and positions.
std::vector<bool> find_data(const Graph& graph, const std::vector<Known>& known);

/// The magnitudes that constants and sizes lend to a value. Data is taken to lend none.
struct Reach {
  double largest = 0;
  double smallest = HUGE_VAL;  ///< Such as an epsilon, which keeps the value from being 0.
  double steepest = 0;         ///< The reciprocal of an epsilon, until it has scaled some data.
};

class Fit {
 public:
  Fit(const Graph& graph, const std::vector<Known>& known, const std::vector<bool>& is_data,
      DType dtype);

  /// False if it would overflow, or lose most of its digits.
  bool holds(Value value);
  /// Why the node cannot have `value`, its operand or result, in the type. Empty if it can.
  std::string objection(const Node& node, Value value);

 private:
  bool holds(const Reach& reach) const;
  bool is_ahead(Value value) const { return known_[value.id()] == Known::ahead; }
  /// Weights are only read when the first question about them comes.
  const Reach& reach(Value value);
  Reach of_constant(Value value) const;
  Reach of_sizes(const Node& node) const;
  Reach of_quotient(Value a, Value b);
  Reach of_product(Value a, Value b);
  Reach of_operands(const Node& node, size_t first = 0, size_t end = -1);
  Reach of_result(const Node& node);

  const Graph& graph_;
  const std::vector<Known>& known_;
  const std::vector<bool>& is_data_;
  const DType dtype_;
  const double top_, bottom_;
  std::vector<std::optional<Reach>> reaches_;
  std::vector<const Node*> culprits_;  ///< By value id: where it first stopped fitting.
  size_t judged_ = 0;                  ///< Nodes, in order.
};

}  // namespace graft
