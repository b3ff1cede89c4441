// Tensors that several ranks share out, and the nodes that each can compute its own part of.
#pragma once

#include <map>
#include <optional>

#include "ops/collective.h"

namespace graft {

/// An axis is cut into `groups`, and each rank gets a run from every one. The joint projection of
/// queries, keys and values has three.
struct Split {
  int64_t axis = 0;
  Size groups = 1;

  bool operator==(const Split&) const = default;
};

/// With none, a tensor is whole.
using Splits = std::vector<std::optional<Split>>;

bool can_split(Value x, const Split& split, int64_t parts);
Shape part_shape(Value whole, const Split& split, int64_t parts);
Value own_part(Value whole, const Split& split, const Group& group);
Value joined_parts(Value part, const Split& split, const Group& group);

/// The nodes that are only needed in parts, for the sake of some values that are.
struct Extent {
  struct Border {
    Value value;
    Split split;
    bool is_only_use;  ///< Whether it is needed in no other way.
  };
  struct Inner {
    const Node* node;
    Split split;
    Splits operands;
  };

  /// `uses` are the graph's. It stops before the nodes that are `taken`, which is by id.
  Extent(const Values& values, const Splits& splits, int64_t parts, const std::vector<int>& uses,
         const std::vector<bool>& taken);

  std::vector<Inner> inner;
  std::vector<Border> borders;  ///< They are there whole, and each rank takes its part.
};

/// An inner node, on operands that are split as it says.
Value compute_part(const Extent::Inner& inner, Values operands, int64_t parts);

}  // namespace graft
