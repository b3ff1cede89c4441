// The primitives that work through each line of a tensor in order. A line is the elements along
// `axis`, for one index of the other axes.
#pragma once

#include <string>

#include "ops/apply.h"

namespace graft {

/// Element `i` of each line becomes the line's elements 0 to `i`, combined.
struct Scan {
  static const Op op;
  int64_t axis;
  std::string combine;  ///< The name of an op: add, mul, maximum or minimum.
};

/// The positions, as i64, of the `count` least elements of each line, least first; or if
/// `descending`, of the greatest. Equal elements keep their order. NaN is greater than any number.
struct Sort {
  static const Op op;
  int64_t axis;
  int64_t descending;
  Shape count;  ///< One size, at most the line's.
};

/// The first operand, with each element of the third written to the position in its line that the
/// second gives. They have one rank. The updates have the first operand's sizes on the other axes,
/// and the indices broadcast to the updates. Updates apply in order, so the last of equal indices
/// wins. A negative index counts from the end. One that is out of range fails the run.
struct Scatter {
  static const Op op;
  int64_t axis;
  /// "replace", or the op that combines an element with its update: add, mul, maximum or minimum.
  std::string combine;
};

/// The reduction that an attribute `combine` stands for. Null for any other name.
const Reducer* reducer_named(std::string_view combine);

// Axes may be negative here.
/// `combine` is one of the four ops.
Value scan(const Op& combine, Value x, int64_t axis);
Value sort(Value x, int64_t axis, bool descending, const Size& count);
Value sort(Value x, int64_t axis, bool descending = false);
/// The updates may broadcast too.
Value scatter(Value x, Value indices, Value updates, int64_t axis,
              std::string_view combine = "replace");

}  // namespace graft
