#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/serial.h"

namespace graft {
namespace {

using Sources = std::vector<Source>;

Strided whole(const Tensor& tensor) { return {tensor, strides_of(tensor.shape())}; }

void copy_into(const Tensor& result, const Strided& from) {
  copy_strided(whole(result), from, result.shape());
}

void check_one_per_axis(const Type& x, size_t count) {
  if (count != x.shape.size()) throw bad_input("{} sizes are given for the axes of {}", count, x);
}

void check_not_negative(Symbols& symbols, const Shape& sizes) {
  for (const Size& size : sizes)
    if (symbols.less(size, 0)) throw bad_input("{} has a negative size", sizes);
}

/// The index in shape `to` of the element at `index` in shape `from`. Runs of axes with equal
/// products are matched up, so an axis that the reshape leaves alone keeps its plain index.
Index reindex(const Index& index, std::span<const Size> from, std::span<const Size> to) {
  for (size_t i = 1; i <= from.size(); ++i)
    for (size_t j = 1; j <= to.size() && (i < from.size() || j < to.size()); ++j) {
      if (product(from.first(i)) != product(to.first(j))) continue;
      Index result = unflatten(flatten(index, from.first(i)), to.first(j));
      const Index rest(index.begin() + static_cast<ptrdiff_t>(i), index.end());
      for (Size& size : reindex(rest, from.subspan(i), to.subspan(j))) result.push_back(size);
      return result;
    }
  return unflatten(flatten(index, from), to);
}

struct ReshapeOp : Reshape {
  Type infer(Symbols& symbols, const Type& x) const {
    check_not_negative(symbols, shape);
    if (!symbols.equal(x.count(), product(shape)))
      throw bad_input("cannot reshape {} to {}: it has {} elements, not {}", x, shape, x.count(),
                      product(shape))
          .remedy("check the shapes of the inputs");
    return {x.dtype, shape};
  }
  void evaluate(const Tensor& x, const Tensor& result) const {
    copy_into(result, whole(reshaped(x, graft::evaluate(shape))));
  }
  Sources locate(const Node& node, const Index& at) const {
    return {{0, reindex(at, shape, node.operands[0].shape())}};
  }
  Index relocate(const Node& node, const Index& at) const {
    return reindex(at, node.operands[0].shape(), shape);
  }
  static Value gradient(Value x, Value /*y*/, Value dy) { return reshape(dy, x.shape()); }
};

struct TransposeOp : Transpose {
  template <class T>
  std::vector<T> permuted(const std::vector<T>& items) const {
    std::vector<T> result;
    for (const int64_t axis : order) result.push_back(items[axis]);
    return result;
  }

  Type infer(Symbols& /*symbols*/, const Type& x) const {
    if (!std::ranges::is_permutation(order, Layout().order(x.rank())))
      throw bad_input("the order {} does not name each axis of {} once", order, x);
    return {x.dtype, permuted(x.shape)};
  }
  void evaluate(const Tensor& x, const Tensor& result) const {
    copy_into(result, {x, permuted(strides_of(x.shape()))});
  }
  Sources locate(const Node& /*node*/, const Index& at) const {
    Index from(at.size());
    for (size_t i = 0; i < at.size(); ++i) from[order[i]] = at[i];
    return {{0, from}};
  }
  Index relocate(const Node& /*node*/, const Index& at) const { return permuted(at); }
  Value gradient(Value /*x*/, Value /*y*/, Value dy) const {
    Ints back(order.size());
    for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
    return transpose(dy, back);
  }
};

struct BroadcastOp : Broadcast {
  Type infer(Symbols& symbols, const Type& x) const {
    check_not_negative(symbols, shape);
    check::stretches_to(symbols, x, shape);
    return {x.dtype, shape};
  }
  void evaluate(const Tensor& x, const Tensor& result) const {
    copy_into(result, {x, broadcast_strides(x.shape(), shape.size())});
  }
  static Sources locate(const Node& node, const Index& at) {
    return {{0, broadcast_index(node.operands[0].shape(), at)}};
  }
  static Value gradient(Value /*x*/, Value /*y*/, Value dy) { return dy; }
};

struct SliceOp : Slice {
  Type infer(Symbols& symbols, const Type& x) const {
    for (const size_t count : {starts.size(), shape.size(), steps.size()})
      check_one_per_axis(x, count);
    check_not_negative(symbols, shape);
    for (int i = 0; i < x.rank(); ++i) {
      const Size last = starts[i] + (shape[i] - 1) * steps[i];
      const Size& low = steps[i] > 0 ? starts[i] : last;
      const Size& high = steps[i] > 0 ? last : starts[i];
      if (!(symbols.less_equal(0, low) && symbols.less(high, x.dim(i))) &&
          !symbols.equal(shape[i], 0))
        throw bad_input("{} elements from {}, in steps of {}, do not lie in axis {} of {}",
                        shape[i], starts[i], steps[i], i, x);
    }
    return {x.dtype, shape};
  }
  void evaluate(const Tensor& x, const Tensor& result) const {
    Strided from = whole(x);
    for (size_t i = 0; i < steps.size(); ++i) {
      from.offset += starts[i].constant() * from.strides[i];
      from.strides[i] *= result.shape()[i] > 1 ? steps[i] : 1;  // One not taken may be huge.
    }
    copy_into(result, from);
  }
  Sources locate(const Node& /*node*/, Index at) const {
    for (size_t i = 0; i < at.size(); ++i) at[i] = starts[i] + at[i] * steps[i];
    return {{0, at}};
  }
  Value gradient(Value x, Value y, Value dy) const {
    if (x.graph().symbols().equal(y.type().count(), 0)) return {};
    Shape before, after;
    for (int i = 0; i < x.rank(); ++i) {
      dy = spread_out(steps[i] < 0 ? reverse(dy, i) : dy, i, std::abs(steps[i]));
      before.push_back(steps[i] < 0 ? starts[i] + 1 - dy.dim(i) : starts[i]);
      after.push_back(x.dim(i) - before[i] - dy.dim(i));
    }
    return pad(dy, scalar_like(dy, 0), before, after);
  }
};

struct ConcatOp : Concat {
  Type infer(Symbols& symbols, std::span<const Type> parts) const {
    if (parts.empty()) throw bad_input("there is nothing to join");
    Type result = parts[0];
    check::axis_of(result, axis);
    for (const Type& part : parts.subspan(1)) {
      check::same_dtype(result, part);
      bool fits = part.rank() == result.rank();
      for (int i = 0; fits && i < part.rank(); ++i)
        fits = i == axis || symbols.equal(part.dim(i), result.dim(i));
      if (!fits)
        throw bad_input("cannot join {} and {} along axis {}: the other sizes differ", parts[0],
                        part, axis)
            .remedy("check the shapes of the inputs");
      result.shape[axis] = result.dim(axis) + part.dim(axis);
    }
    return result;
  }
  void evaluate(std::span<const Tensor> parts_and_result) const {
    Strided to = whole(parts_and_result.back());
    for (const Tensor& part : parts_and_result.first(parts_and_result.size() - 1)) {
      copy_strided(to, whole(part), part.shape());
      to.offset += part.shape()[axis] * to.strides[axis];
    }
  }
  Sources locate(const Node& node, Index at) const {
    Sources sources;
    for (const Value part : node.operands) {
      Source source{static_cast<int>(sources.size()), at};
      if (!sources.empty()) source.conditions.push_back(at[axis]);
      if (sources.size() + 1 < node.operands.size())
        source.conditions.push_back(part.dim(axis) - 1 - at[axis]);
      sources.push_back(std::move(source));
      at[axis] = at[axis] - part.dim(axis);
    }
    return sources;
  }
  Values gradient(std::span<const Value> parts_y_dy) const {
    Values gradients;
    Size start = 0;
    for (const Value part : parts_y_dy.first(parts_y_dy.size() - 2)) {
      gradients.push_back(slice(parts_y_dy.back(), axis, start, part.dim(axis)));
      start = start + part.dim(axis);
    }
    return gradients;
  }
};

struct PadOp : Pad {
  Type infer(Symbols& symbols, const Type& x, const Type& fill) const {
    check::same_dtype(x, fill);
    if (fill.rank() != 0) throw bad_input("it pads with a scalar, not with {}", fill);
    for (const Shape& amounts : {before, after}) {
      check_one_per_axis(x, amounts.size());
      check_not_negative(symbols, amounts);
    }
    Type result = x;
    for (int i = 0; i < x.rank(); ++i) result.shape[i] = before[i] + x.dim(i) + after[i];
    return result;
  }
  void evaluate(const Tensor& x, const Tensor& fill, const Tensor& result) const {
    copy_into(result, {fill, Ints(before.size(), 0)});
    Strided to = whole(result);
    for (size_t i = 0; i < before.size(); ++i) to.offset += before[i].constant() * to.strides[i];
    copy_strided(to, whole(x), x.shape());
  }
  Sources locate(const Node& node, const Index& at) const {
    Source inside{0, at};
    for (size_t i = 0; i < at.size(); ++i) {
      inside.index[i] = at[i] - before[i];
      if (before[i] != 0) inside.conditions.push_back(inside.index[i]);
      if (after[i] != 0)
        inside.conditions.push_back(node.operands[0].shape()[i] - 1 - inside.index[i]);
    }
    return {inside, {1, {}}};
  }
  Values gradient(Value x, Value fill, Value /*y*/, Value dy) const {
    const Value is_inside =
        pad(broadcast(scalar_like(x, 1), x.shape()), scalar_like(x, 0), before, after);
    return {slice(dy, before, x.shape(), Ints(before.size(), 1)),
            constant_of(fill) != nullptr ? Value() : select(equal(is_inside, 0), dy, 0)};
  }
};

struct WindowsOp : Windows {
  Type infer(Symbols& symbols, const Type& x) const {
    if (strides.size() != kernel.size() || dilations.size() != kernel.size())
      throw bad_input("the window {}, strides {} and dilations {} differ in length", kernel,
                      strides, dilations);
    check::rank_at_least(x, static_cast<int>(kernel.size()));
    Type result = x;
    for (size_t i = 0, axis = x.shape.size() - kernel.size(); i < kernel.size(); ++i, ++axis) {
      result.shape[axis] =
          window_count(symbols, x.shape[axis], kernel[i], strides[i], dilations[i]);
      result.shape.emplace_back(kernel[i]);
    }
    return result;
  }
  void evaluate(const Tensor& x, const Tensor& result) const {
    Strided from = whole(x);
    for (size_t i = 0, axis = x.shape().size() - kernel.size(); i < kernel.size(); ++i, ++axis) {
      from.strides.push_back(from.strides[axis] * dilations[i]);
      from.strides[axis] *= strides[i];
    }
    copy_into(result, from);
  }
  Sources locate(const Node& /*node*/, const Index& at) const {
    Index from(at.begin(), at.end() - std::ssize(kernel));
    for (size_t i = 0, axis = from.size() - kernel.size(); i < kernel.size(); ++i, ++axis)
      from[axis] = at[axis] * strides[i] + at[from.size() + i] * dilations[i];
    return {{0, from}};
  }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    const auto first = x.shape().end() - std::ssize(kernel);
    const Shape image(first, x.shape().end());
    const Size images = product(Shape(x.shape().begin(), first));
    const Value pixels =
        windows(reshape(iota(x.graph(), product(image)), image), kernel, strides, dilations);
    const Size taps = pixels.type().count();
    return reshape(scatter(zeros(x, {images, product(image)}), reshape(pixels, {1, taps}),
                           reshape(dy, {images, taps}), 1, "add"),
                   x.shape());
  }
};

struct IotaOp : Iota {
  Type infer(Symbols& symbols) const {
    if (shape.size() != 1) throw bad_input("it counts along one axis, not over {}", shape);
    check_not_negative(symbols, shape);
    return {DType::i64, shape};
  }
  static void evaluate(const Tensor& result) {
    std::iota(static_cast<int64_t*>(result.data()),
              static_cast<int64_t*>(result.data()) + result.count(), 0);
  }
  static Sources locate(const Node& /*node*/, const Index& at) { return {{Source::number, at}}; }
};

struct SizeListOp : SizeList {
  Type infer(Symbols& /*symbols*/) const {
    if (!is_integer(dtype) || count_of(shape) != std::ssize(contents))
      throw bad_input("the sizes {} do not make a tensor {}{}", contents, dtype, shape);
    return {dtype, shape_of(shape)};
  }
  void evaluate(const Tensor& result) const {
    copy_into(result, whole(tensor_of_integers(dtype, shape, graft::evaluate(contents))));
  }
  Sources locate(const Node& node, const Index& at) const {
    Sources sources;
    for (const Size& size : contents) {
      const Size distance = flatten(at, node.type().shape) - std::ssize(sources);
      sources.push_back({Source::number, {size}, {distance, -distance}});
    }
    return sources;
  }
};

constexpr Op::Kind movement = Op::Kind::movement;

}  // namespace

const Op Reshape::op = define<ReshapeOp>("reshape", movement, "shape");
const Op Transpose::op = define<TransposeOp>("transpose", movement, "order");
const Op Broadcast::op = define<BroadcastOp>("broadcast", movement, "shape");
const Op Slice::op = define<SliceOp>("slice", movement, "starts", "shape", "steps");
const Op Concat::op = define<ConcatOp>("concat", movement, "axis");
const Op Pad::op = define<PadOp>("pad", movement, "before", "after");
const Op Windows::op = define<WindowsOp>("windows", movement, "kernel", "strides", "dilations");
const Op Iota::op = define<IotaOp>("iota", movement, "shape");
const Op SizeList::op = define<SizeListOp>("sizes", movement, "contents", "shape", "dtype");

Value reshape(Value x, Shape shape) {
  return shape == x.shape() ? x : apply_op(Reshape::op, {x}, {std::move(shape)});
}

Value with_fixed_shape(Value x) {
  Shape shape;
  for (const Size& size : x.shape()) shape.emplace_back(x.graph().symbols().specialise(size));
  return reshape(x, std::move(shape));
}

Value transpose(Value x, Ints order) {
  for (int64_t& axis : order) axis = normal_axis(axis, x.rank());
  return order == Layout().order(x.rank()) ? x : apply_op(Transpose::op, {x}, {std::move(order)});
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  Ints order = Layout().order(x.rank());
  std::swap(order[normal_axis(a, x.rank())], order[normal_axis(b, x.rank())]);
  return transpose(x, std::move(order));
}

Value broadcast(Value x, Shape shape) {
  if (shape == x.shape()) return x;
  const Value pattern = x.graph().add(Broadcast::op, {scalar_like(x, 0)}, {shape});
  return apply_op(Broadcast::op, {broadcastable({x, pattern})[0]}, {std::move(shape)});
}

Value unsqueeze(Value x, Ints axes) {
  const int rank = x.rank() + static_cast<int>(axes.size());
  Shape shape = x.shape();
  for (const int64_t axis : normal_axes(std::move(axes), rank))
    shape.emplace(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, Ints axes) {
  axes = normal_axes(std::move(axes), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) {
      shape.push_back(x.dim(axis));
    } else if (!x.graph().symbols().equal(x.dim(axis), 1)) {
      throw bad_input("cannot drop axis {} of {}: its size is not 1", axis, x.type());
    }
  }
  return reshape(x, std::move(shape));
}

Value slice(Value x, Shape starts, Shape shape, Ints steps) {
  // A step that is never taken may be as large as it likes, and must not overflow an address.
  for (size_t i = 0; i < std::min(shape.size(), steps.size()); ++i)
    if (shape[i] == 0 || shape[i] == 1) steps[i] = 1;
  if (shape == x.shape() && starts == Shape(shape.size(), 0) && steps == Ints(shape.size(), 1))
    return x;
  return apply_op(Slice::op, {x}, {std::move(starts), std::move(shape), std::move(steps)});
}

Value slice(Value x, int64_t axis, const Size& start, const Size& length, int64_t step) {
  axis = normal_axis(axis, x.rank());
  Shape starts(x.shape().size(), 0);
  Shape shape = x.shape();
  Ints steps(x.shape().size(), 1);
  starts[axis] = start;
  shape[axis] = length;
  steps[axis] = step;
  return slice(x, std::move(starts), std::move(shape), std::move(steps));
}

Value reverse(Value x, int64_t axis) {
  const Size& length = x.dim(normal_axis(axis, x.rank()));
  return slice(x, axis, length - 1, length, -1);
}

Value concat(Values parts, int64_t axis) {
  axis = normal_axis(axis, parts.at(0).rank());
  // A kernel has a branch for each part, and its compile time grows faster than their number.
  // A GPU may also have room for the arguments of only 60 tensors.
  constexpr ptrdiff_t most_parts = 48;
  if (std::ssize(parts) > most_parts) {
    Values groups;
    for (auto first = parts.begin(); first != parts.end();) {
      const auto last = first + std::min(most_parts, parts.end() - first);
      groups.push_back(concat({std::exchange(first, last), last}, axis));
    }
    return concat(std::move(groups), axis);
  }
  return parts.size() == 1 ? parts[0] : apply_op(Concat::op, std::move(parts), {axis});
}

Value pad(Value x, Value fill, Shape before, Shape after) {
  const Shape none(x.shape().size(), 0);
  if (before == none && after == none) return x;
  return apply_op(Pad::op, {x, fill}, {std::move(before), std::move(after)});
}

Value extended(Value x, int64_t axis, const Size& length) {
  const Shape none(x.shape().size(), 0);
  Shape amounts = none;
  amounts[axis] = length - x.dim(axis);
  return pad(x, scalar_like(x, 0), none, amounts);
}

Value spread_out(Value x, int64_t axis, int64_t gap) {
  if (gap == 1) return x;
  Shape shape = x.shape();
  shape[axis] = shape[axis] * gap;
  return slice(reshape(extended(unsqueeze(x, {axis + 1}), axis + 1, gap), shape), axis, 0,
               shape[axis] - gap + 1);
}

Value windows(Value x, Ints kernel, Ints strides, Ints dilations) {
  return apply_op(Windows::op, {x}, {std::move(kernel), std::move(strides), std::move(dilations)});
}

Value iota(Graph& graph, const Size& count) {
  return apply_op(graph, Iota::op, {}, {Shape{count}})[0];
}

Size window_count(Symbols& symbols, const Size& size, const Size& kernel, int64_t stride,
                  int64_t dilation) {
  if (stride < 1 || dilation < 1 || symbols.less(kernel, 1))
    throw bad_input("the window {}, stride {} and dilation {} must all be positive", kernel, stride,
                    dilation);
  // Even one that is never taken is multiplied into an address.
  if (std::max(stride, dilation) > INT32_MAX)
    throw bad_input("the stride {} and dilation {} must fit in 32 bits", stride, dilation);
  const Size reach = (kernel - 1) * dilation + 1;
  if (symbols.less(size, reach))
    throw bad_input("a window that spans {} does not fit in a padded size of {}", reach, size)
        .remedy("give a larger input");
  return floor_div(size - reach, stride) + 1;
}

}  // namespace graft
