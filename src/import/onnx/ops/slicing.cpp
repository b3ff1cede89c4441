// Ops that cut tensors up, join them, and pad them.
#include <algorithm>

#include "import/onnx/ops/common.h"
#include "ops/gather.h"

namespace graft::onnx {

Value pad_or_crop(Value x, Value fill, const Shape& before, const Shape& after) {
  Symbols& symbols = x.graph().symbols();
  Shape leading, trailing, starts, shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    leading.push_back(symbols.max(before[axis], 0));
    trailing.push_back(symbols.max(after[axis], 0));
    starts.push_back(leading[axis] - before[axis]);
    shape.push_back(before[axis] + x.dim(axis) + after[axis]);
  }
  return slice(pad(x, fill, leading, trailing), starts, shape, Ints(shape.size(), 1));
}

Value with_length(Value x, int64_t axis, const Size& length, double fill) {
  axis = normal_axis(axis, x.rank());
  if (x.graph().symbols().equal(x.dim(axis), length)) return x;
  const Shape none(x.shape().size(), 0);
  Shape more = none;
  more[axis] = length - x.dim(axis);
  return pad_or_crop(x, scalar_like(x, fill), none, more);
}

namespace {

/// The axes that a node lists, in its order; by default the first `count`.
Ints listed_axes(Call& c, size_t input, size_t count) {
  Ints axes = c.has("axes", input) ? c.axes(input) : axes_between(0, static_cast<int64_t>(count));
  normal_axes(axes, c[0].rank());  // Refuses a repeat.
  for (int64_t& axis : axes) axis = normal_axis(axis, c[0].rank());
  return axes;
}

/// Models say "to the end" with the extremes of int64, which leave no room for arithmetic.
Size tamed(const Size& size, int64_t limit) {
  return size.is_constant() ? std::clamp(size.constant(), -limit, limit) : size;
}

/// The first index and the length of a slice that is bounded as in Python.
std::pair<Size, Size> slice_extent(Symbols& symbols, const Size& size, const Size& start,
                                   const Size& end, int64_t step) {
  const auto from_front = [&](const Size& index) {
    // Far enough that `Symbols` compares it with a size unguarded, and near enough to add one to.
    const Size near = tamed(index, INT64_MAX / 4 * 3);
    return symbols.less_equal(0, near) ? near : near + size;
  };
  const auto at_least = [&](const Size& index, int64_t low) {
    return symbols.less_equal(low, index) ? index : low;
  };
  // A start that lies beyond the end needs no bound of its own: the slice is then empty.
  const Size first = step > 0 ? at_least(from_front(start), 0)
                              : symbols.min(at_least(from_front(start), 0), size - 1);
  const Size stop =
      step > 0 ? symbols.min(at_least(from_front(end), 0), size) : at_least(from_front(end), -1);
  const Size& low = step > 0 ? first : stop;
  const Size& high = step > 0 ? stop : first;
  if (!symbols.less_equal(low, high)) return {0, 0};
  return {first, ceil_div(high - low, std::abs(step))};
}

Value slice_of(Call& c) {
  const Value x = c[0];
  const Shape starts = c.sizes("starts", 1);
  const Shape ends = c.sizes("ends", 2);
  const Ints axes = listed_axes(c, 3, starts.size());
  const Shape steps = c.has(4) ? c.sizes(4) : Shape(starts.size(), 1);
  check_length("ends", ends, starts.size());
  check_length("axes", axes, starts.size());
  check_length("steps", steps, starts.size());

  Shape first(x.shape().size(), 0);
  Shape shape = x.shape();
  Ints strides(x.shape().size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    strides[axis] = c.symbols().specialise(tamed(steps[i], int64_t{1} << 48));
    if (strides[axis] == 0) throw bad_input("the steps {} must not be 0", steps);
    std::tie(first[axis], shape[axis]) =
        slice_extent(c.symbols(), x.dim(axis), starts[i], ends[i], strides[axis]);
  }
  return slice(x, first, shape, strides);
}

Values split(Call& c) {
  const Value x = c[0];
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  const auto count = static_cast<int64_t>(c.output_count());
  if (c.integer("num_outputs", count) != count)
    throw bad_input("num_outputs is {}, but it has {} outputs", c.integer("num_outputs"), count);
  Shape lengths = c.has("split", 1) ? c.sizes("split", 1) : Shape();
  if (lengths.empty()) {
    lengths.assign(c.output_count(), ceil_div(x.dim(axis), count));
    if (c.opset() >= 18) lengths.back() = x.dim(axis) - lengths[0] * (count - 1);
  }
  check_length("split", lengths, c.output_count());
  if (!c.symbols().equal(std::accumulate(lengths.begin(), lengths.end(), Size(0)), x.dim(axis)))
    throw bad_input("cannot split axis {} of {} into the sizes {}", axis, x.type(), lengths)
        .remedy("check the shapes of the inputs");
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

/// Pads one axis with its own elements.
Value extend(Value x, int axis, const Size& before, const Size& after, std::string_view mode) {
  Graph& graph = x.graph();
  const Value at = iota(graph, before + x.dim(axis) + after) - size_value(graph, before);
  const Value last = size_value(graph, x.dim(axis) - 1);
  if (mode == "edge") return take(x, minimum(maximum(at, 0), last), axis);
  if (mode == "wrap") return take(x, floored_remainder(at, last + 1), axis);
  return take(x, last - abs(abs(at) % maximum(last * 2, 1) - last), axis);
}

Value pad_by(Call& c) {
  Value x = c[0];
  const Shape pads = c.sizes("pads", 1);
  const Ints axes = listed_axes(c, 3, x.shape().size());
  check_length("pads", pads, 2 * axes.size());
  Shape before(x.shape().size(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const bool has_fill = c.has(2) && c[2].type().count() != 0;
  const Value fill = has_fill ? c.scalar(2) : scalar_like(x, c.real("value", 0));
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode == "constant") return pad_or_crop(x, fill, before, after);

  for (int axis = 0; axis < x.rank(); ++axis) {
    const Size leading = c.symbols().max(before[axis], 0);
    const Size trailing = c.symbols().max(after[axis], 0);
    const Size cut = leading - before[axis];
    x = slice(x, axis, cut, x.dim(axis) - cut - (trailing - after[axis]));
    if (leading != 0 || trailing != 0) x = extend(x, axis, leading, trailing, mode);
  }
  return x;
}

Value centre_crop_or_pad(Call& c) {
  const Value x = c[0];
  const Shape wanted = c.sizes(1);
  const Ints axes = listed_axes(c, 2, x.shape().size());
  check_length("shape", wanted, axes.size());
  Shape before(x.shape().size(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size growth = wanted[i] - x.dim(axes[i]);
    before[axes[i]] = c.symbols().less(growth, 0) ? ceil_div(growth, 2) : floor_div(growth, 2);
    after[axes[i]] = growth - before[axes[i]];
  }
  return pad_or_crop(x, scalar_like(x, 0), before, after);
}

constexpr Translator table[] = {
    {"CenterCropPad", centre_crop_or_pad},
    {"Concat", [](Call& c) { return concat(c.inputs(), c.integer("axis")); }},
    {"Pad", pad_by},
    {"Slice", slice_of},
    {"Split", split},
};

}  // namespace

Translators slicing_ops() { return table; }

}  // namespace graft::onnx
