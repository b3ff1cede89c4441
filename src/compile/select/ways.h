// The ways in which providers offer to compute one node.
#pragma once

#include "compile/place.h"

namespace graft {

/// How a tensor is stored.
struct Form {
  DType dtype;
  std::optional<Layout> layout;  ///< A reader may take any.

  bool operator==(const Form&) const = default;
};

struct Way {
  const Op* op;  ///< Null for a cast whose operand is taken in the result's type.
  Choice choice;
  std::vector<Form> operands, results;
  double seconds = 0;
};

/// What there is to choose from around a node.
struct Leeway {
  /// For each operand and then each result, the layouts that suit some neighbour.
  std::vector<std::vector<Layout>> layouts;
  /// Another element type that its result may have: a half, for a movement that only leads to
  /// casts; f32, for a product of halves. A cast has its own, if its operand may come in that.
  std::optional<DType> dtype;
};

/// The placer's choice comes first. Of equal ways, an earlier one is a little cheaper.
std::vector<Way> find_ways(const Node& node, const Placed& placed, const Leeway& leeway,
                           const Placer& placer);

/// The time of a kernel that only passes over these tensors.
double seconds_to_pass(const Graph& graph, const Types& tensors, const Device& device);

}  // namespace graft
