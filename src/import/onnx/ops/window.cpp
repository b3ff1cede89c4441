// Convolution and pooling.
#include "import/onnx/ops/common.h"
#include "ops/contraction.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

Ints image_axes(Value x) {
  check::rank_at_least(x.type(), 3);
  return axes_between(2, x.rank());
}

/// The attributes that all of these ops share.
struct Window {
  Ints kernel, strides, dilations;
  Shape before, after;
  std::string_view auto_pad;

  Window(Call& c, Ints kernel_shape) : kernel(std::move(kernel_shape)) {
    const size_t axes = image_axes(c[0]).size();
    strides = c.integers("strides", Ints(axes, 1));
    dilations = c.integers("dilations", Ints(axes, 1));
    const Ints pads = c.integers("pads", Ints(2 * axes, 0));
    check_length("kernel_shape", kernel, axes);
    check_length("strides", strides, axes);
    check_length("dilations", dilations, axes);
    check_length("pads", pads, 2 * axes);
    for (size_t i = 0; i < axes; ++i) {
      if (kernel[i] < 1 || strides[i] < 1 || dilations[i] < 1)
        throw bad_input("the window {}, strides {} and dilations {} must all be positive", kernel,
                        strides, dilations);
      before.emplace_back(pads[i]);
      after.emplace_back(pads[axes + i]);
    }
    auto_pad = c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
    if ((keeps_size() || auto_pad == "VALID") && pads != Ints(2 * axes, 0))
      throw bad_input("it has both auto_pad={} and the pads {}", auto_pad, pads);
  }

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }
  Size reach(size_t i) const { return Size(kernel[i] - 1) * dilations[i] + 1; }

  void share_padding(size_t i, const Size& total) {
    before[i] = auto_pad == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
    after[i] = total - before[i];
  }
};

/// A window that slides over the first input.
Window sliding(Call& c, Ints kernel) {
  Window window(c, std::move(kernel));
  for (size_t i = 0; i < window.kernel.size() && window.keeps_size(); ++i) {
    const Size size = c[0].shape()[i + 2];
    const Size last = (ceil_div(size, window.strides[i]) - 1) * window.strides[i];
    window.share_padding(i, c.symbols().max(last + window.reach(i) - size, 0));
  }
  return window;
}

Ints kernel_of_weights(Call& c) {
  const Value weights = c[1];
  if (weights.rank() != c[0].rank())
    throw bad_input("the weights {} do not suit {}", weights.type(), c[0].type());
  Ints kernel;
  for (const int64_t axis : image_axes(weights))
    kernel.push_back(c.symbols().specialise(weights.dim(axis)));
  if (c.integers("kernel_shape", kernel) != kernel)
    throw bad_input("kernel_shape is {}, but the weights are {}", c.integers("kernel_shape"),
                    weights.type());
  return kernel;
}

Value with_bias(Call& c, Value y) {
  if (!c.has(2)) return y;
  if (c[2].rank() != 1 || !c.symbols().equal(c[2].dim(0), y.dim(1)))
    throw bad_input("the bias {} does not have one number for each channel of {}", c[2].type(),
                    y.type());
  return y + along(c[2], 1, y.rank());
}

Value convolution(Call& c) {
  const Window w = sliding(c, kernel_of_weights(c));
  return with_bias(
      c, conv(c[0], c[1], {w.strides, w.dilations, w.before, w.after, c.integer("group", 1)}));
}

/// Puts `stride - 1` zeros after each element of an axis.
Value spread_out(Value x, int64_t axis, int64_t stride) {
  if (stride == 1) return x;
  Shape shape = x.shape();
  shape[axis] = shape[axis] * stride;
  const Shape none(shape.size() + 1, 0);
  Shape gaps = none;
  gaps[axis + 1] = stride - 1;
  return reshape(pad(unsqueeze(x, {axis + 1}), scalar_like(x, 0), none, gaps), shape);
}

/// From [C, O / groups, ...] to [O, C / groups, ...], with the window mirrored.
Value mirrored(Value weights, int64_t groups) {
  if (groups < 1) throw bad_input("the number of groups must be positive, not {}", groups);
  for (const int64_t axis : image_axes(weights))
    weights = slice(weights, axis, weights.dim(axis) - 1, weights.dim(axis), -1);
  const Shape window = dims(weights, 2, weights.rank());
  const Size depth = floor_div(weights.dim(0), groups);
  const Value grouped = reshape(weights, joined({groups, depth, weights.dim(1)}, window));
  return reshape(swap_axes(grouped, 1, 2), joined({weights.dim(1) * groups, depth}, window));
}

/// A plain convolution of the input spread out with zeros.
Value transposed_convolution(Call& c) {
  Window w(c, kernel_of_weights(c));
  const size_t axes = w.kernel.size();
  const Ints extra = c.integers("output_padding", Ints(axes, 0));
  check_length("output_padding", extra, axes);
  Ints wanted = c.integers("output_shape", Ints());
  if (wanted.size() == axes + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) check_length("output_shape", wanted, axes);

  Value x = c[0];
  Shape before = {0, 0};
  Shape after = {0, 0};
  for (size_t i = 0; i < axes; ++i) {
    const Size size = x.shape()[i + 2];
    const Size full = (size - 1) * w.strides[i] + w.reach(i) + extra[i];
    if (!wanted.empty() || w.keeps_size()) {
      const Size excess = full - (wanted.empty() ? size * w.strides[i] : wanted[i]);
      w.share_padding(i, c.symbols().max(excess, 0));
      w.after[i] = excess - w.before[i];
    }
    x = spread_out(x, static_cast<int64_t>(i) + 2, w.strides[i]);
    before.push_back(w.reach(i) - 1 - w.before[i]);
    after.push_back(w.reach(i) - w.strides[i] + extra[i] - w.after[i]);
  }
  const int64_t groups = c.integer("group", 1);
  const Shape none(axes, 0);
  return with_bias(c, conv(pad_or_crop(x, scalar_like(x, 0), before, after), mirrored(c[1], groups),
                           {Ints(axes, 1), w.dilations, none, none, groups}));
}

Pool pool_of(Call& c) {
  const Window w = sliding(c, c.integers("kernel_shape"));
  // With automatic padding, the opset's formulas give the same size for either ceil_mode.
  const bool ceil = c.flag("ceil_mode") && !w.keeps_size() && w.auto_pad != "VALID";
  return {w.kernel, w.strides, w.dilations, w.before, w.after, ceil ? 1 : 0};
}

Value maximum_pool(Call& c) {
  if (c.wants_output(1)) throw unsupported("its output Indices");
  c.ignore("storage_order");
  return max_pool(c[0], pool_of(c));
}

Value mean_pool(Call& c, Value x) {
  return average_pool(x, pool_of(c), c.flag("count_include_pad"));
}

/// Unlike a mean, a sum is the same whether a window overhangs or meets more zeros.
Value window_sums(Call& c, Value x) {
  Pool how = pool_of(c);
  const Shape shape = average_pool(x, how, true).shape();
  for (size_t i = 0; i < how.after.size() && how.ceil != 0; ++i)
    how.after[i] = how.after[i] + how.strides[i] - 1;
  how.ceil = 0;
  const Value means =
      slice(average_pool(x, how, true), Shape(shape.size(), 0), shape, Ints(shape.size(), 1));
  return means * static_cast<double>(count_of(how.kernel));
}

Value image_sum(Call& /*c*/, Value x) { return sum(x, image_axes(x)); }

template <Value total(Call&, Value)>
Value lp_pool(Call& c, Value x) {
  const auto p = static_cast<double>(c.integer("p", 2));
  if (p < 1) throw bad_input("p must be positive, not {}", p);
  return p == 2 ? sqrt(total(c, x * x)) : pow(total(c, pow(abs(x), p)), 1 / p);
}

constexpr Translator table[] = {
    {"AveragePool", in_floats<mean_pool>},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"GlobalAveragePool", [](Call& c) { return mean(c[0], image_axes(c[0])); }},
    {"GlobalLpPool", in_floats<lp_pool<image_sum>>},
    {"GlobalMaxPool", [](Call& c) { return max(c[0], image_axes(c[0])); }},
    {"LpPool", in_floats<lp_pool<window_sums>>},
    {"MaxPool", maximum_pool},
};

}  // namespace

Translators window_ops() { return table; }

}  // namespace graft::onnx
