// Picking elements by indices that are data.
#pragma once

#include "ops/apply.h"

namespace graft {

/// NumPy's `take_along_axis`: the operands have one rank, and broadcast on every other axis.
/// A negative index counts from the end. One that is out of range fails the run.
struct Gather {
  static const Op op;
  int64_t axis;
};

/// Whether a bad index can fail the node.
bool picks_by_index(const Node& node);
Error out_of_range(const Size& index, const Size& size);

Value gather(Value x, Value indices, int64_t axis);

/// NumPy's `take`: the axes of `indices` take the place of `axis`.
Value take(Value x, Value indices, int64_t axis);

}  // namespace graft
