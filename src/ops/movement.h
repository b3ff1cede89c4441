// The primitives that move elements about without looking at them, and those that make up indices.
// In a kernel they are only index arithmetic.
#pragma once

#include "ops/apply.h"

namespace graft {

// Only the attributes are public. What each op does is in movement.cpp.
struct Reshape {
  static const Op op;
  Shape shape;
};
struct Transpose {
  static const Op op;
  Ints order;  ///< Axis `i` of the result is axis `order[i]` of the operand.
};
struct Broadcast {
  static const Op op;
  Shape shape;
};
struct Slice {
  static const Op op;
  Shape starts;
  Shape shape;
  Ints steps;
};
struct Concat {
  static const Op op;
  int64_t axis;
};
/// Its second operand is the scalar to pad with.
struct Pad {
  static const Op op;
  Shape before, after;
};
/// Every sliding window over the last axes: [..., H, W] becomes [..., OH, OW, KH, KW].
struct Windows {
  static const Op op;
  Ints kernel, strides, dilations;
};
/// 0, 1, 2, ... as i64.
struct Iota {
  static const Op op;
  Shape shape;  ///< One size.
};
/// Symbolic sizes, as an integer tensor.
struct SizeList {
  static const Op op;
  Shape contents;
  Ints shape;
  DType dtype;
};

// Axes may be negative here. A call that changes nothing adds no node.
Value reshape(Value x, Shape shape);
/// Gives up on keeping the sizes of `x` symbolic.
Value with_fixed_shape(Value x);
Value transpose(Value x, Ints order);
Value swap_axes(Value x, int64_t a, int64_t b);
/// Stretches `x` to exactly `shape`.
Value broadcast(Value x, Shape shape);
inline Value zeros(Value like, Shape shape) {
  return broadcast(scalar_like(like, 0), std::move(shape));
}
/// The axes are those of the result.
Value unsqueeze(Value x, Ints axes);
Value squeeze(Value x, Ints axes);
/// All of the slice must lie inside `x`.
Value slice(Value x, Shape starts, Shape shape, Ints steps);
Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step = 1);
Value reverse(Value x, int64_t axis);
Value concat(Values parts, int64_t axis);
/// No amount may be negative.
Value pad(Value x, Value fill, Shape before, Shape after);
/// With zeros at the end of an axis. Here and in the next, the axis is not negative.
Value extended(Value x, int64_t axis, const Size& length);
/// Puts `gap - 1` zeros between the elements of an axis.
Value spread_out(Value x, int64_t axis, int64_t gap);
Value windows(Value x, Ints kernel, Ints strides, Ints dilations);
Value iota(Graph& graph, const Size& count);

/// How many windows fit along one axis. Refuses a window that is larger than the axis.
Size window_count(Symbols& symbols, const Size& size, const Size& kernel, int64_t stride,
                  int64_t dilation);

}  // namespace graft
