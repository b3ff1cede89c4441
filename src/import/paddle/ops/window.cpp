// Convolution and pooling.
#include <cmath>

#include "import/paddle/ops/common.h"
#include "ops/contraction.h"
#include "ops/conv_transpose.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace graft::paddle {
namespace {

Ints on_both_sides(const Ints& amounts) {
  Ints both = amounts;
  both.insert(both.end(), amounts.begin(), amounts.end());
  return both;
}

/// How a window of this size slides over `x`.
Pool sliding(Call& c, Value x, Ints kernel) {
  const size_t axes = image_axes(x).size();
  Pool how{std::move(kernel), c.integers("strides"), c.integers("dilations", Ints(axes, 1))};
  const Ints amounts = c.integers("paddings");
  check_length("kernel_size", how.kernel, axes);
  check_length("strides", how.strides, axes);
  check_length("dilations", how.dilations, axes);
  if (amounts.size() != 2 * axes) check_length("paddings", amounts, axes);
  const std::string_view padding = c.choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  for (size_t i = 0; i < axes; ++i) {
    if (how.strides[i] < 1) throw bad_input("the strides {} must be positive", how.strides);
    const size_t step = amounts.size() / axes;
    Size before = amounts[i * step], after = amounts[i * step + step - 1];
    if (padding == "VALID") before = after = 0;
    if (padding == "SAME") {
      const Size& size = x.shape()[i + 2];
      const Size last = (ceil_div(size, how.strides[i]) - 1) * how.strides[i];
      const Size total = c.symbols().max(last + how.kernel[i] - size, 0);
      before = floor_div(total, 2);
      after = total - before;
      how.dilations[i] = 1;
    }
    how.before.push_back(before);
    how.after.push_back(after);
  }
  return how;
}

Conv conv_of(Call& c, Value x, Value weights) {
  Ints kernel;
  for (const int64_t axis : image_axes(weights))
    kernel.push_back(c.symbols().specialise(weights.dim(axis)));
  const Pool window = sliding(c, x, kernel);
  return {window.strides, window.dilations, window.before, window.after, c.integer("groups", 1)};
}

Value convolution(Call& c, Value x) { return conv(x, c[1], conv_of(c, x, c[1])); }

Value transposed_convolution(Call& c, Value x) {
  const Conv plain = conv_of(c, x, c[1]);
  ConvTranspose how{plain.strides, plain.dilations, plain.before, plain.after, plain.groups};
  const Ints extra = c.integers("output_padding", Ints());
  const Shape wanted = sizes_at(c, 2);
  if (!extra.empty()) check_length("output_padding", extra, how.after.size());
  if (!wanted.empty()) check_length("output_size", wanted, how.after.size());
  for (size_t i = 0; i < how.after.size(); ++i) {
    const Size whole =
        (x.shape()[i + 2] - 1) * how.strides[i] + (c[1].shape()[i + 2] - 1) * how.dilations[i] + 1;
    how.after[i] = !wanted.empty() ? whole - how.before[i] - wanted[i]
                                   : how.after[i] - (extra.empty() ? 0 : extra[i]);
  }
  return conv_transpose(x, c[1], how);
}

Value deformable_convolution(Call& c) {
  const Ints pads = on_both_sides(c.integers("paddings"));
  return as_onnx(c, "DeformConv", {c[0], c[2], c[1], Value(), c.has(3) ? c[3] : Value()},
                 {{"strides", c.integers("strides")},
                  {"dilations", c.integers("dilations")},
                  {"pads", pads},
                  {"group", c.integer("groups")},
                  {"offset_group", c.integer("deformable_groups")}});
}

/// Pools one axis into so many bins, which overlap where they do not divide it.
Value binned(Value x, int axis, const Size& bins, bool averages) {
  Graph& graph = x.graph();
  const Size& length = x.dim(axis);
  const auto pooled = [&](Value parts) {
    return averages ? mean(parts, {axis + 1}) : max(parts, {axis + 1});
  };
  if (graph.symbols().equal(floor_mod(length, bins), 0)) {
    const Shape apart = joined(dims(x, 0, axis), {bins, floor_div(length, bins)});
    return squeeze(pooled(reshape(x, joined(apart, dims(x, axis + 1, x.rank())))), {axis + 1});
  }
  const Value bin = along(iota(graph, bins), axis, x.rank() + 1);
  const Value at = along(iota(graph, length), axis + 1, x.rank() + 1);
  const Value total = size_value(graph, length), count = size_value(graph, bins);
  const Value start = bin * total / count, end = ((bin + 1) * total + count - 1) / count;
  const Value inside =
      select(less_equal(start, at) & less(at, end), unsqueeze(x, {axis}), averages ? 0 : -HUGE_VAL);
  return squeeze(averages ? sum(inside, {axis + 1}) / cast(end - start, x.dtype()) : pooled(inside),
                 {axis + 1});
}

Value adaptively(Call& c, Value x, const Shape& bins, bool averages) {
  for (const std::string_view idle : {"strides", "paddings", "padding_algorithm", "ceil_mode"})
    c.ignore(idle);
  const Ints axes = image_axes(x);
  check_length("kernel_size", bins, axes.size());
  if (bins == Shape(axes.size(), 1)) return averages ? mean(x, axes) : max(x, axes);
  for (const int64_t axis : axes) {
    const Size& count = bins[axis - 2];
    if (c.symbols().less(count, 1)) throw bad_input("it cannot pool into the sizes {}", bins);
    x = binned(x, static_cast<int>(axis), count, averages);
  }
  return x;
}

Value pooling(Call& c, Value x) {
  const bool averages = c.choice("pooling_type", {"max", "avg"}) == "avg";
  const bool counts_padding = !c.flag("exclusive", true);
  const Shape size = c.has("kernel_size") ? shape_of(c.integers("kernel_size")) : sizes_at(c, 1);
  const bool is_adaptive = c.flag("adaptive");
  if (c.flag("global_pooling")) return adaptively(c, x, Shape(image_axes(x).size(), 1), averages);
  if (is_adaptive) return adaptively(c, x, size, averages);

  Ints kernel;
  for (const Size& each : size) kernel.push_back(c.symbols().specialise(each));
  Pool how = sliding(c, x, kernel);
  how.ceil = c.flag("ceil_mode") ? 1 : 0;
  // Paddle rounds toward zero, which lets one window overhang by less than a stride.
  for (size_t i = 0; i < kernel.size(); ++i)
    if (const Size room = x.shape()[i + 2] + how.before[i] + how.after[i];
        c.symbols().less(room, kernel[i]) && c.symbols().less(kernel[i], room + how.strides[i]))
      how.kernel[i] = kernel[i] = c.symbols().specialise(room);
  const Value y = averages ? average_pool(x, how, counts_padding) : max_pool(x, how);
  for (size_t i = 0; i < kernel.size() && how.ceil != 0; ++i) {
    const Size span = x.shape()[i + 2] + how.before[i] + how.after[i] - kernel[i];
    if (!c.symbols().equal(y.shape()[i + 2], ceil_div(span, how.strides[i]) + 1))
      throw unsupported("ceil_mode with a last window that lies wholly in the padding");
  }
  return y;
}

/// The index of a maximum is its position in its own channel.
Values pooling_with_index(Call& c) {
  const Value x = c[0], y = pooling(c, x);
  if (!c.wants_output(1)) return {y};
  if (c.flag("adaptive") || c.flag("global_pooling")) throw unsupported("an adaptive pool's mask");
  const Ints pads = on_both_sides(c.integers("paddings"));
  const Value index = as_onnx(c, "MaxPool", {x},
                              {{"kernel_shape", c.integers("kernel_size")},
                               {"strides", c.integers("strides")},
                               {"pads", pads},
                               {"ceil_mode", c.integer("ceil_mode", 0)}},
                              2)[1];
  return {y, cast(index % size_value(c.graph(), product(dims(x, 2, x.rank()))), DType::i32)};
}

Value columns(Call& c) {
  const Value x = c[0];
  const Ints amounts = c.integers("paddings"), kernel = c.integers("kernel_sizes");
  check_length("paddings", amounts, 4);
  check_length("the shape", x.shape(), 4);
  check_length("kernel_sizes", kernel, 2);
  const Value all = windows(
      pad(x, scalar_like(x, 0), {0, 0, amounts[0], amounts[1]}, {0, 0, amounts[2], amounts[3]}),
      kernel, c.integers("strides"), c.integers("dilations"));
  return reshape(transpose(all, {0, 1, 4, 5, 2, 3}),
                 {x.dim(0), x.dim(1) * kernel[0] * kernel[1], all.dim(2) * all.dim(3)});
}

// clang-format off
constexpr Row table[] = {
    {"conv2d",           on_images<convolution>, "Input Filter -> Output"},
    {"conv3d",           on_images<convolution>, "Input Filter -> Output"},
    {"depthwise_conv2d", on_images<convolution>, "Input Filter -> Output"},
    {"conv2d_transpose", on_images<transposed_convolution>, "Input Filter output_size -> Output"},
    {"depthwise_conv2d_transpose",
                         on_images<transposed_convolution>, "Input Filter output_size -> Output"},
    {"deformable_conv",  deformable_convolution, "Input Offset Filter Mask -> Output"},
    {"pool2d",           on_images<pooling>,     "X ksize"},
    {"pool3d",           on_images<pooling>,     "X ksize"},
    {"max_pool2d_with_index", pooling_with_index, "X kernel_size=ksize -> Out Mask"},
    {"unfold",           columns,                "X -> Y"},
};
// clang-format on

}  // namespace

Rows window_ops() { return table; }

}  // namespace graft::paddle
