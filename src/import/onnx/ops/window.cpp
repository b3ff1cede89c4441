// Convolution and pooling.
#include "import/onnx/ops/window.h"

#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/named_activation.h"
#include "ops/conv_transpose.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::onnx {
namespace {

/// The attributes that all of these ops share.
struct Window {
  Ints kernel, strides, dilations;
  Shape before, after;
  std::string_view auto_pad;

  Window(Call& c, Ints kernel_shape)
      : Window(c, std::move(kernel_shape), image_axes(c[0]).size()) {}
  Window(Call& c, Ints kernel_shape, size_t axes) : kernel(std::move(kernel_shape)) {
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

Ints kernel_of(Call& c, Value weights) {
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

}  // namespace

Conv conv_of(Call& c, Value weights) {
  const Window w = sliding(c, kernel_of(c, weights));
  return {w.strides, w.dilations, w.before, w.after, c.integer("group", 1)};
}

Value with_bias(Call& c, size_t input, Value y) {
  if (!c.has(input)) return y;
  const Value bias = c[input];
  if (bias.rank() != 1 || !c.symbols().equal(bias.dim(0), y.dim(1)))
    throw bad_input("the bias {} does not have one number for each channel of {}", bias.type(),
                    y.type());
  return y + along(is_half(y.dtype()) ? bias : widened(bias), 1, y.rank());
}

namespace {

Value convolution(Call& c) { return with_bias(c, 2, conv(c[0], c[1], conv_of(c, c[1]))); }

Value fused_convolution(Call& c) {
  const Value y = c.has(3) ? convolution(c) + c[3] : convolution(c);
  Numbers parameters(c, "activation_params");
  return c.has("activation") ? named_activation(c.text("activation"), parameters, parameters)(y)
                             : y;
}

Values causal_convolution(Call& c) {
  const Value x = c[0], weights = c[1];
  if (x.rank() != 3 || weights.rank() != 3)
    throw bad_input("it needs 3 axes, but gets {} and {}", x.type(), weights.type());
  const int64_t dilation = c.integer("dilation", 1);
  const Shape state = {x.dim(0), x.dim(1), (weights.dim(2) - 1) * dilation};
  const Value history =
      concat({c.has(3) ? reshape(c[3], state) : broadcast(scalar_like(x, 0), state), x}, 2);
  const int64_t channels = c.symbols().specialise(x.dim(1));
  // One step of padding lets the window fit even if there is no input.
  const Value sums = conv(
      history, weights, {{1}, {dilation}, {0}, {c.symbols().equal(x.dim(2), 0) ? 1 : 0}, channels});
  const Value y = with_bias(c, 2, slice(sums, 2, 0, x.dim(2)));
  return {c.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y),
          slice(history, 2, x.dim(2), state[2])};
}

Value transposed_convolution(Call& c) {
  Window w(c, kernel_of(c, c[1]));
  const size_t axes = w.kernel.size();
  const Ints extra = c.integers("output_padding", Ints(axes, 0));
  check_length("output_padding", extra, axes);
  Ints wanted = c.integers("output_shape", Ints());
  if (wanted.size() == axes + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) check_length("output_shape", wanted, axes);

  for (size_t i = 0; i < axes; ++i) {
    const Size size = c[0].shape()[i + 2];
    const Size full = (size - 1) * w.strides[i] + w.reach(i) + extra[i];
    if (!wanted.empty() || w.keeps_size()) {
      const Size excess = full - (wanted.empty() ? size * w.strides[i] : wanted[i]);
      w.share_padding(i, c.symbols().max(excess, 0));
      w.after[i] = excess - w.before[i];
    }
    w.after[i] = w.after[i] - extra[i];
  }
  const ConvTranspose how{w.strides, w.dilations, w.before, w.after, c.integer("group", 1)};
  return with_bias(c, 2, conv_transpose(c[0], c[1], how));
}

/// The row-major position of each element.
Value numbered(Graph& graph, const Shape& shape) {
  return reshape(iota(graph, product(shape)), shape);
}

/// Adds each column to the window that it came from.
Value columns_to_image(Call& c) {
  const Value x = c[0];
  if (x.rank() != 3) throw bad_input("it needs 3 axes, but gets {}", x.type());
  const Shape image = c.sizes(1);
  Ints kernel;
  for (const Size& size : c.sizes(2)) kernel.push_back(c.symbols().specialise(size));
  const Window w(c, kernel, image.size());
  Shape padded;
  for (size_t i = 0; i < image.size(); ++i) padded.push_back(w.before[i] + image[i] + w.after[i]);

  const int64_t taps = count_of(kernel);
  const Value covered = windows(numbered(c.graph(), padded), kernel, w.strides, w.dilations);
  const Value places = swap_axes(reshape(covered, {1, 1, x.dim(2), taps}), 2, 3);
  const Shape planes = {x.dim(0), floor_div(x.dim(1), taps)};
  const Value sums = scatter(broadcast(scalar_like(x, 0), joined(planes, {product(padded)})),
                             reshape(places, {1, 1, x.dim(2) * taps}),
                             reshape(x, joined(planes, {x.dim(2) * taps})), 2, "add");
  return slice(reshape(sums, joined(planes, padded)), joined({0, 0}, w.before),
               joined(planes, image), Ints(image.size() + 2, 1));
}

Pool pool_of(Call& c) {
  const Window w = sliding(c, c.integers("kernel_shape"));
  // With automatic padding, the opset's formulas give the same size for either ceil_mode.
  const bool ceil = c.flag("ceil_mode") && !w.keeps_size() && w.auto_pad != "VALID";
  return {w.kernel, w.strides, w.dilations, w.before, w.after, ceil ? 1 : 0};
}

/// The windows of a pooling whose result has this shape, as further axes.
Value pooled_windows(Value x, double fill, const Pool& how, const Shape& shape) {
  Shape after = {0, 0};
  for (size_t i = 0; i < how.after.size(); ++i) after.push_back(how.after[i] + how.strides[i] - 1);
  const Value all = windows(pad(x, scalar_like(x, fill), joined({0, 0}, how.before), after),
                            how.kernel, how.strides, how.dilations);
  return slice(all, Shape(all.rank(), 0), joined(shape, shape_of(how.kernel)), Ints(all.rank(), 1));
}

Values maximum_pool(Call& c) {
  const Value x = c[0];
  const Pool how = pool_of(c);
  const Value y = max_pool(x, how);
  const bool column_major = c.flag("storage_order");
  if (!c.wants_output(1)) return {y};

  const Ints taps = axes_between(x.rank(), 2 * x.rank() - 2);
  const Value numbers = pooled_windows(x, -HUGE_VAL, how, y.shape());
  const Value places = pooled_windows(numbered(c.graph(), x.shape()), HUGE_VAL, how, y.shape());
  const Value wins = equal(numbers, unsqueeze(y, taps)) | is_nan(numbers);
  Value first = squeeze(min(select(wins, places, HUGE_VAL), taps), taps);
  if (!column_major) return {y, first};

  Value within = size_value(c.graph(), 0);
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    const Value size = size_value(c.graph(), x.dim(axis));
    within = within * size + first % size;
    first = first / size;
  }
  return {y, first * size_value(c.graph(), product(dims(x, 2, x.rank()))) + within};
}

Value maximum_unpool(Call& c) {
  const Value x = c[0];
  const Window w(c, c.integers("kernel_shape"));
  Shape shape = dims(x, 0, 2);
  for (size_t i = 0; i < w.kernel.size(); ++i)
    shape.push_back((x.shape()[i + 2] - 1) * w.strides[i] + w.reach(i) - w.before[i] - w.after[i]);
  if (c.has(2)) shape = c.sizes(2);
  const Shape flat = {x.type().count()};
  return reshape(scatter(broadcast(scalar_like(x, 0), {product(shape)}), reshape(c[1], flat),
                         reshape(x, flat), 0),
                 shape);
}

Value mean_pool(Call& c, Value x) {
  return average_pool(x, pool_of(c), c.flag("count_include_pad"));
}

Value window_sums(Call& c, Value x) {
  const Pool how = pool_of(c);
  const Ints taps = axes_between(x.rank(), 2 * x.rank() - 2);
  return squeeze(sum(pooled_windows(x, 0, how, max_pool(x, how).shape()), taps), taps);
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
    {"CausalConvWithState", causal_convolution},
    {"Col2Im", columns_to_image},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {"GlobalAveragePool", [](Call& c) { return mean(c[0], image_axes(c[0])); }},
    {"GlobalLpPool", in_floats<lp_pool<image_sum>>},
    {"GlobalMaxPool", [](Call& c) { return max(c[0], image_axes(c[0])); }},
    {"LpPool", in_floats<lp_pool<window_sums>>},
    {"MaxPool", maximum_pool},
    {"MaxUnpool", maximum_unpool},
    {"com.microsoft.FusedConv", fused_convolution},
};

}  // namespace

Translators window_ops() { return table; }

}  // namespace graft::onnx
