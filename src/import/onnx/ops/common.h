// Small builders that several families of translators share.
#pragma once

#include <numeric>

#include "import/onnx/translators.h"
#include "ops/activation.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::onnx {

/// `first`, and on up to `end`, which is left out.
inline Ints axes_between(int64_t first, int64_t end) {
  Ints axes(static_cast<size_t>(std::max(end, first) - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Those after the batch and the channels.
inline Ints image_axes(Value x) {
  check::rank_at_least(x.type(), 3);
  return axes_between(2, x.rank());
}

/// The sizes of the axes from `first` up to `end`.
inline Shape dims(Value x, int64_t first, int64_t end) {
  if (first < 0 || end < first || end > x.rank()) throw bad_input("{} has too few axes", x.type());
  return {x.shape().begin() + first, x.shape().begin() + end};
}

inline Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Value flattened(Value x) { return reshape(x, {x.type().count()}); }

/// Shapes a vector so that it broadcasts along `axis` of a tensor with `rank` axes.
inline Value along(Value vector, int64_t axis, int rank) {
  return unsqueeze(vector, axes_between(1, rank - axis));
}

/// Each element's index on `axis`, shaped to broadcast with `x`.
inline Value positions(Value x, int64_t axis) {
  axis = normal_axis(axis, x.rank());
  return along(iota(x.graph(), x.dim(axis)), axis, x.rank());
}

inline Value size_value(Graph& graph, const Size& size, DType dtype = DType::i64) {
  return sizes(graph, {size}, {}, dtype);
}

/// For a formula whose steps would overflow a half, or lose too much in one.
inline Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::f32) : x; }

/// Translates an op of one floating-point input as `formula`, in at least single precision.
template <Value formula(Call&, Value)>
Value in_floats(Call& call) {
  const Value x = call[0];
  check::floating(x.type());
  return cast(formula(call, widened(x)), x.dtype());
}

/// Refuses a list that does not have one entry for each of `count` things.
template <class List>
void check_length(std::string_view name, const List& list, size_t count) {
  if (list.size() != count)
    throw bad_input("'{}' must have {} entries, but is {}", name, count, list);
}

/// The remainder with the sign of `b`, as in Python.
Value floored_remainder(Value a, Value b);
/// log(1 + exp(x)), without overflow.
Value softplus(Value x);
Value leaky(Value x, Operand slope);
Value exponential_linear(Value x, double alpha);
Value hard_sigmoid(Value x, double alpha, double beta);
/// The weight of a pixel at this distance, in Keys' cubic convolution with the coefficient `a`.
Value cubic_filter(Value distance, double a);
/// The index of the first or last element that `extreme`, a reduction, picks on `axis`.
Value position_of(const Op& extreme, Value x, int64_t axis, bool last);
/// Has each element of `axis` come `times` in a row.
Value repeat_each(Value x, int axis, const Size& times);
/// Pads each axis with `fill`, and crops it where an amount is negative.
Value pad_or_crop(Value x, Value fill, const Shape& before, const Shape& after);
/// The same at the end of one axis.
Value with_length(Value x, int64_t axis, const Size& length, double fill);

}  // namespace graft::onnx
