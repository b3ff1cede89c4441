// Pieces of type rules. Each throws an error that shows the operands.
#pragma once

#include <span>

#include "ir/graph.h"

namespace graft::check {

void floating(const Type& x);
void same_dtype(const Type& a, const Type& b);
void rank_at_least(const Type& x, int rank);
/// `axis` must be in [0, rank).
void axis_of(const Type& x, int64_t axis);
/// The axes must be in range, and ascending.
void axes_of(const Type& x, const Ints& axes);

/// NumPy's rule, in which only a literal 1 stretches. See `broadcastable` for symbols that are 1.
Shape broadcast(Symbols& symbols, const Shape& a, const Shape& b);
void same_shape(Symbols& symbols, const Type& x, const Type& expected);
/// `x` must stretch to `shape`, and not beyond.
void stretches_to(Symbols& symbols, const Type& x, const Shape& shape);

/// For a loop that adds nodes for each of `count` things. An empty tensor may have any number.
void unrollable(int64_t count, std::string_view things);

}  // namespace graft::check

namespace graft {

/// Counts a negative axis from the end, and refuses one out of range.
int normal_axis(int64_t axis, int rank);
/// The same for a set of axes, which it sorts.
Ints normal_axes(Ints axes, int rank);

/// The position in an operand of this shape that is stretched to `index`.
Index broadcast_index(const Shape& shape, const Index& index);
/// Strides that walk a tensor of this shape as if it were stretched to `rank` axes.
Ints broadcast_strides(const Ints& shape, size_t rank);

}  // namespace graft
