// Ops that read an image at coordinates that are data. Each is one gather of whole pixels, and a
// weighted sum.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/window.h"
#include "ops/gather.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

/// The pixels that each point reads along one axis: both are [points..., taps].
struct Taps {
  Value pixel;  ///< Whole numbers, which may lie outside the image.
  Value weight;
};

Value merge_last_two(Value x) {
  return reshape(x, joined(dims(x, 0, x.rank() - 2), {x.dim(-2) * x.dim(-1)}));
}

Value counting(Value like, const Size& count) {
  return cast(iota(like.graph(), count), like.dtype());
}

Value length_of(Value like, const Size& size) {
  return size_value(like.graph(), size, like.dtype());
}

Value clamped(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }

/// `mode` is nearest, linear or cubic.
Taps taps_around(Value at, std::string_view mode) {
  at = unsqueeze(at, {-1});
  if (mode == "nearest") return {round(at), broadcast(scalar_like(at, 1), at.shape())};
  const Value pixel = floor(at) + (mode == "linear" ? counting(at, 2) : counting(at, 4) - 1);
  const Value distance = abs(pixel - at);
  return {pixel, mode == "linear" ? 1 - distance : cubic_filter(distance, -0.75)};
}

/// The weighted pixels, [points..., taps, C], of the images [N, C, ...] that `image` picks for each
/// point. There are taps for each axis of an image. Outside it, pixels are 0.
Value weighted_pixels(Value x, Value image, const std::vector<Taps>& axes) {
  Value position = unsqueeze(image, {-1});
  Value weight = reshape(scalar_like(x, 1), {1});
  for (int axis = 2; axis < x.rank(); ++axis) {
    const auto& [pixel, own_weight] = axes[axis - 2];
    const Value inside = less_equal(0, pixel) & less(pixel, length_of(pixel, x.dim(axis)));
    const Value index = cast(select(inside, pixel, 0), DType::i64);
    position = merge_last_two(unsqueeze(position * length_of(position, x.dim(axis)), {-1}) +
                              unsqueeze(index, {-2}));
    weight =
        merge_last_two(unsqueeze(weight, {-1}) * unsqueeze(select(inside, own_weight, 0), {-2}));
  }
  const Value pixels = reshape(transpose(x, Layout::with_innermost(1, x.rank()).order(x.rank())),
                               {x.dim(0) * product(dims(x, 2, x.rank())), x.dim(1)});
  weight = unsqueeze(weight, {-1});
  // What stands in for a pixel outside may be infinite.
  return select(equal(weight, 0), 0, take(pixels, position, 0) * weight);
}

Value channels_second(Value x) {
  Ints order = axes_between(0, x.rank() - 1);
  order.insert(order.begin() + 1, x.rank() - 1);
  return transpose(x, order);
}

Value sum_of_taps(Value terms) { return squeeze(sum(terms, {-2}), {-2}); }

/// Folds `at` into [low, high], as between two mirrors.
Value reflected(Value at, Value low, Value high) {
  const Value span = high - low;
  return select(equal(span, 0), low, high - abs(abs(at - low) % (span * 2) - span));
}

Value grid_sample(Call& c) {
  const Value grid = widened(c[1]);
  check::floating(grid.type());
  const Value x = cast(c[0], is_float(c[0].dtype()) ? widened(c[0]).dtype() : DType::f64);
  check::rank_at_least(x.type(), 3);
  if (grid.rank() != x.rank() || !c.symbols().equal(grid.dim(0), x.dim(0)) ||
      !c.symbols().equal(grid.dim(-1), x.rank() - 2))
    throw bad_input("the grid {} does not suit {}", grid.type(), x.type());
  std::string_view mode = c.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  if (mode.starts_with("bi")) mode.remove_prefix(2);
  const std::string_view padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = c.flag("align_corners") ? 0 : 0.5;

  std::vector<Taps> axes;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Value last = length_of(grid, x.dim(axis) - 1);
    const auto folded = [&](Value at) {
      if (padding == "reflection") at = reflected(at, scalar_like(at, -margin), last + margin);
      return padding == "zeros" ? at : clamped(at, 0, last);
    };
    const Value unit = squeeze(slice(grid, -1, x.rank() - 1 - axis, 1), {-1});
    const Value at = (unit + 1) * (last + 2 * margin) / 2 - margin;
    // As in PyTorch, a cubic filter is centred on the point itself, even if that lies outside.
    const Taps taps = taps_around(mode == "cubic" ? at : folded(at), mode);
    axes.push_back(
        {mode == "cubic" ? folded(taps.pixel) : taps.pixel, cast(taps.weight, x.dtype())});
  }
  const Value image = along(iota(c.graph(), x.dim(0)), 0, x.rank() - 1);
  return cast(channels_second(sum_of_taps(weighted_pixels(x, image, axes))), c[0].dtype());
}

Value affine_grid(Call& c, Value theta) {
  const Shape size = c.sizes(1);
  const auto axes = std::ssize(size) - 2;
  if (axes < 1 || theta.rank() != 3 || !c.symbols().equal(theta.dim(1), axes) ||
      !c.symbols().equal(theta.dim(2), axes + 1))
    throw bad_input("the matrices {} do not suit the size {}", theta.type(), size);
  const auto column = [&](int64_t i) {
    return reshape(slice(theta, 2, i, 1), joined(joined({theta.dim(0)}, Shape(axes, 1)), {axes}));
  };
  const double margin = c.flag("align_corners") ? 0 : 1;
  Value grid = column(axes);
  for (int64_t i = 0; i < axes; ++i) {
    const Value span = maximum(length_of(theta, size[i + 2] - 1) + margin, 1);
    const Value at = (counting(theta, size[i + 2]) * 2 + margin) / span - 1;
    grid = grid + column(axes - 1 - i) * along(at, i + 1, static_cast<int>(axes) + 2);
  }
  return grid;
}

void check_regions(Call& c, int64_t numbers) {
  if (c[0].rank() != 4 || c[1].rank() != 2 || !c.symbols().equal(c[1].dim(1), numbers))
    throw bad_input("it needs images and a list of boxes, not {} and {}", c[0].type(), c[1].type());
}

/// The taps of the bins of each region along one axis, as [regions, bins, taps], to be averaged or
/// not. The boxes hold the lower ends in column `column`, and the upper ones two further on.
Taps region_taps(Call& c, Value boxes, int64_t column, int64_t bins, const Size& length,
                 bool averages) {
  const bool centred =
      c.opset() >= 16 && c.choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](int64_t i) {
    return unsqueeze(slice(boxes, 1, i, 1), {2}) * c.real("spatial_scale", 1) - (centred ? 0.5 : 0);
  };
  const Value start = edge(column);
  const Value extent = centred ? edge(column + 2) - start : maximum(edge(column + 2) - start, 1);
  const Value bin = extent / static_cast<double>(bins);

  Size most = c.integer("sampling_ratio", 0);
  Value samples = length_of(boxes, most);
  if (most.constant() <= 0) {
    samples = ceil(bin);
    const Value greatest = cast(maximum(max(samples, {0}), 1), DType::i64);
    most = c.size_of(c.once([&] { return Values{greatest}; })[0]);
  }
  const Value sample = counting(boxes, most);
  const Value at =
      start + unsqueeze(counting(boxes, bins), {1}) * bin + (sample + 0.5) * bin / samples;
  const Value last = length_of(boxes, length - 1);
  const Value counts = less(sample, samples) & less_equal(-1, at) & less_equal(at, last + 1);
  // A sample that is not taken repeats the first, which leaves a maximum as it is.
  const Value first = slice(at, 2, 0, 1);
  const Value place = averages ? at : select(less(sample, samples), at, first);
  const Value share =
      averages ? select(counts, 1 / samples, 0)
               : cast(less_equal(-1, place) & less_equal(place, last + 1) & less(0, samples),
                      boxes.dtype());
  const Taps taps = taps_around(clamped(place, 0, last), "linear");
  return {merge_last_two(taps.pixel), merge_last_two(taps.weight * unsqueeze(share, {-1}))};
}

Value region_align(Call& c, Value x) {
  check_regions(c, 4);
  const bool averages = c.choice("mode", {"avg", "max"}) == "avg";
  const auto taps = [&](int axis, std::string_view bins) {
    const Taps own =
        region_taps(c, widened(c[1]), 3 - axis, c.integer(bins, 1), x.dim(axis), averages);
    return Taps{unsqueeze(own.pixel, {4 - axis}), unsqueeze(own.weight, {4 - axis})};
  };
  const Value image = reshape(cast(c[2], DType::i64), {c[1].dim(0), 1, 1});
  const Value terms =
      weighted_pixels(x, image, {taps(2, "output_height"), taps(3, "output_width")});
  return channels_second(averages ? sum_of_taps(terms) : squeeze(max(terms, {-2}), {-2}));
}

/// One axis at a time, with a mask for each bin.
Value region_max_pool(Call& c, Value x) {
  check_regions(c, 5);
  const Value boxes = widened(c[1]);
  const Ints bins = c.integers("pooled_shape");
  check_length("pooled_shape", bins, 2);
  Value y = take(x, cast(squeeze(slice(boxes, 1, 0, 1), {1}), DType::i64), 0);
  Value is_empty = scalar(c.graph(), DType::boolean, 0);
  for (int axis = 3; axis >= 2; --axis) {
    const auto edge = [&](int64_t i) {
      const Value scaled = along(slice(boxes, 1, i, 1), 1, 5) * c.real("spatial_scale", 1);
      return select(less(scaled, 0), ceil(scaled - 0.5), floor(scaled + 0.5));
    };
    const Value start = edge(4 - axis);
    const Value bin = maximum(edge(6 - axis) - start + 1, 1) / static_cast<double>(bins[axis - 2]);
    const Value which = along(counting(x, bins[axis - 2]), axis, 5);
    const Value pixel = along(counting(x, x.dim(axis)), axis + 1, 5) - start;
    const Value inside =
        less_equal(floor(which * bin), pixel) & less(pixel, ceil((which + 1) * bin));
    const auto greatest = [&](Value v) { return squeeze(max(v, {axis + 1}), {axis + 1}); };
    y = greatest(select(inside, unsqueeze(y, {axis}), -HUGE_VAL));
    is_empty = is_empty | equal(greatest(cast(inside, DType::i32)), 0);
  }
  return select(is_empty, 0, y);
}

/// Samples the image under each tap of each window, and multiplies those columns by the weights.
Value deformable_convolution(Call& c, Value x) {
  const Value w = widened(c[1]);
  const Conv how = conv_of(c, w);
  const Shape result = conv(x, w, how).shape();
  const Shape kernel = dims(w, 2, w.rank()), image(result.begin() + 2, result.end());
  const Size taps = product(kernel), pixels = product(image);
  const int64_t groups = c.integer("offset_group", 1);
  const auto axes = std::ssize(kernel);
  const Size images = x.dim(0) * groups;
  const Value offsets = reshape(widened(c[2]), {images, taps, axes, pixels});

  std::vector<Taps> all;
  for (int64_t i = 0; i < axes; ++i) {
    const auto coordinate = [&](const Shape& shape, int64_t step) {
      const Value one = along(counting(x, shape[i]), i, static_cast<int>(axes));
      return reshape(broadcast(one * static_cast<double>(step), shape), {product(shape)});
    };
    const Value regular = unsqueeze(coordinate(kernel, how.dilations[i]), {1}) +
                          (coordinate(image, how.strides[i]) - length_of(x, how.before[i]));
    all.push_back(taps_around(regular + squeeze(slice(offsets, 2, i, 1), {2}), "linear"));
  }
  const Value planes =
      reshape(x, joined({images, floor_div(x.dim(1), groups)}, dims(x, 2, x.rank())));
  Value columns = sum_of_taps(weighted_pixels(planes, along(iota(c.graph(), images), 0, 3), all));
  if (c.has(4)) columns = columns * reshape(widened(c[4]), {images, taps, pixels, 1});
  const Size depth = w.dim(1) * taps;
  const Value y = matmul(reshape(w, {how.groups, floor_div(w.dim(0), how.groups), depth}),
                         reshape(channels_second(columns), {x.dim(0), how.groups, depth, pixels}));
  return with_bias(c, 3, reshape(y, result));
}

constexpr Translator table[] = {
    {"AffineGrid", in_floats<affine_grid>},
    {"DeformConv", in_floats<deformable_convolution>},
    {"GridSample", grid_sample},
    {"MaxRoiPool", in_floats<region_max_pool>},
    {"RoiAlign", in_floats<region_align>},
};

}  // namespace

Translators sampling_ops() { return table; }

}  // namespace graft::onnx
