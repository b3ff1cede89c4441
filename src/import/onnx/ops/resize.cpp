// Resampling. Each axis is done in turn, as a weighted sum of a few gathers.
#include <algorithm>
#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/gather.h"

namespace graft::onnx {

Value cubic_filter(Value distance, double a) {
  const Value d = distance;
  return select(less(d, 1), ((a + 2) * d - (a + 3)) * d * d + 1,
                select(less(d, 2), (((d - 5) * d + 8) * d - 4) * a, 0));
}

namespace {

/// What happens to one axis.
struct Stretch {
  int axis;
  Size from, to;
  /// If the model gives it. It need not be `to / from`, since `to` is rounded.
  std::optional<double> scale;
  double crop_start = 0, crop_end = 1;
};

struct Method {
  std::string_view mode;
  // Before opset 11 there is no choice of these.
  std::string_view coordinates = "asymmetric";
  std::string_view rounding = "floor";
  double cubic_a = -0.75;
  double outside = 0;
  bool exclude_outside = false;
  bool antialias = false;

  bool crops() const { return coordinates == "tf_crop_and_resize"; }
};

Method method_of(Call& c) {
  Method how{c.choice("mode", {"nearest", "linear", "cubic", "bilinear"})};
  if (how.mode == "bilinear") how.mode = "linear";
  if (c.opset() < 11) return how;
  how.coordinates =
      c.choice("coordinate_transformation_mode",
               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  how.rounding =
      c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  how.cubic_a = c.real("cubic_coeff_a", how.cubic_a);
  how.outside = c.real("extrapolation_value", 0);
  how.exclude_outside = c.flag("exclude_outside");
  how.antialias = c.flag("antialias");
  return how;
}

int64_t whole_part(double size) {
  if (!(size >= 0 && size < 0x1p48)) throw bad_input("an axis would have the size {}", size);
  return static_cast<int64_t>(size);
}

Shape scaled_sizes(Call& c, const Ints& axes, const std::vector<double>& scales) {
  Graph& graph = c.graph();
  Values parts;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size& size = c[0].dim(axes[i]);
    if (!(scales[i] > 0)) throw bad_input("a scale must be positive, not {}", scales[i]);
    // With a scale such as 2 or 0.25 nothing is rounded, and the result is an expression. Any other
    // is applied in single precision: 10 * 0.7f is 7, where a double would give 6.
    constexpr int64_t unit = 256;
    const int64_t units = whole_part(scales[i] * unit);
    parts.push_back(static_cast<double>(units) == scales[i] * unit
                        ? sizes(graph, {floor_div(size * units, unit)}, {1})
                        : cast(sizes(graph, {size}, {1}, DType::f32) * scales[i], DType::i64));
  }
  return c.sizes_of(c.once([&] { return Values{concat(parts, 0)}; })[0]);
}

/// Gives every axis the smallest of their scales, or the largest.
void keep_aspect_ratio(Symbols& symbols, std::vector<Stretch>& stretches, bool smallest) {
  const auto number = [&](const Size& size) {
    return static_cast<double>(symbols.specialise(size));
  };
  double scale = smallest ? HUGE_VAL : 0;
  for (const Stretch& s : stretches) {
    const double own = number(s.to) / number(s.from);
    scale = smallest ? std::min(scale, own) : std::max(scale, own);
  }
  for (Stretch& s : stretches) {
    s.scale = scale;
    s.to = whole_part(scale * number(s.from) + 0.5);
  }
}

std::vector<double> listed_numbers(Call& c, size_t input) {
  return c.has(input) ? elements<double>(c.known(input)) : std::vector<double>();
}

std::vector<double> scales_of(Call& c) {
  if (c.opset() < 7) return {1, 1, c.real("height_scale"), c.real("width_scale")};
  return c.has("scales") ? c.reals("scales") : listed_numbers(c, c.opset() < 11 ? 1 : 2);
}

std::vector<Stretch> stretches_of(Call& c, const Method& how) {
  const Value x = c[0];
  const Ints axes = c.integers("axes", axes_between(0, x.rank()));
  normal_axes(axes, x.rank());  // Refuses a repeat.
  const std::vector<double> scales = scales_of(c);
  const Shape targets = c.has(3) ? c.sizes(3) : Shape();
  if (scales.empty() == targets.empty()) throw bad_input("it needs scales or sizes, and not both");
  targets.empty() ? check_length("scales", scales, axes.size())
                  : check_length("sizes", targets, axes.size());
  c.ignore(1);
  const std::vector<double> roi = how.crops() ? listed_numbers(c, 1) : std::vector<double>();
  if (how.crops()) check_length("roi", roi, 2 * axes.size());

  const Shape to = targets.empty() ? scaled_sizes(c, axes, scales) : targets;
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch s{normal_axis(axes[i], x.rank()), x.dim(axes[i]), to[i]};
    if (targets.empty()) s.scale = scales[i];
    if (how.crops()) std::tie(s.crop_start, s.crop_end) = std::pair(roi[i], roi[axes.size() + i]);
    stretches.push_back(s);
  }
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !targets.empty())
    keep_aspect_ratio(c.symbols(), stretches, policy == "not_larger");
  return stretches;
}

/// Where each element of the result lies on the input's axis.
Value source_coordinates(Graph& graph, DType real, const Stretch& s, const Method& how) {
  const Value at = cast(iota(graph, s.to), real);
  const Value from = size_value(graph, s.from, real);
  const Value to = size_value(graph, s.to, real);
  // Multiplying first keeps a coordinate exact where it falls on a pixel, or halfway between two.
  const auto unscaled = [&](Value x) { return s.scale ? x / *s.scale : x * from / to; };
  const auto corner_to_corner = [&] { return at * (from - 1) / maximum(to - 1, 1); };

  if (how.coordinates == "asymmetric") return unscaled(at);
  if (how.coordinates == "tf_half_pixel_for_nn") return unscaled(at + 0.5);
  if (how.coordinates == "align_corners") return corner_to_corner();
  if (how.crops())
    return select(equal(to, 1), (from - 1) / 2, corner_to_corner()) * (s.crop_end - s.crop_start) +
           (from - 1) * s.crop_start;
  const Value centre = unscaled(at + 0.5) - 0.5;
  if (how.coordinates == "pytorch_half_pixel") return select(equal(to, 1), 0, centre);
  if (how.coordinates == "half_pixel_symmetric") return centre + (from - unscaled(to)) / 2;
  return centre;
}

/// The elements at whole coordinates. Those outside take the edge's value.
Value sample(Value x, const Stretch& s, Value at) {
  const Value last = size_value(x.graph(), s.from - 1);
  return take(x, minimum(maximum(cast(at, DType::i64), 0), last), s.axis);
}

Value nearest(Value at, std::string_view rounding) {
  if (rounding == "floor") return floor(at);
  if (rounding == "round_prefer_ceil") return floor(at + 0.5);
  return ceil(rounding == "ceil" ? at : at - 0.5);
}

Value filter(Value d, const Method& how) {
  return how.mode == "linear" ? maximum(1 - d, 0) : cubic_filter(d, how.cubic_a);
}

Value interpolate(Value x, const Stretch& s, Value at, const Method& how) {
  check::floating(x.type());
  Symbols& symbols = x.graph().symbols();
  // Against aliasing, the filter widens as the image shrinks.
  double shrink = 1;
  if (how.antialias && symbols.less(s.to, s.from) && !symbols.equal(s.to, 0))
    shrink = std::min(1.0, s.scale ? *s.scale
                                   : static_cast<double>(symbols.specialise(s.to)) /
                                         static_cast<double>(symbols.specialise(s.from)));
  constexpr int64_t widest = 256;
  const int64_t radius = whole_part(std::ceil((how.mode == "linear" ? 1 : 2) / shrink));
  if (radius > widest)
    throw unsupported(sformat("antialiasing over more than {} pixels each way", widest));

  const Value length = size_value(x.graph(), s.from, at.dtype());
  Value total, weights;
  for (int64_t tap = 1 - radius; tap <= radius; ++tap) {
    const Value pixel = floor(at) + static_cast<double>(tap);
    Value weight = filter(abs(pixel - at) * shrink, how);
    if (how.exclude_outside) weight = select(less(pixel, 0) | less_equal(length, pixel), 0, weight);
    weight = along(weight, s.axis, x.rank());
    const Value term = sample(x, s, pixel) * weight;
    total = total ? total + term : term;
    weights = weights ? weights + weight : weight;
  }
  return how.exclude_outside || shrink < 1 ? total / weights : total;
}

/// If each element is only repeated, how often. That is the usual case, and needs no gather.
std::optional<int64_t> repeats_of(const Stretch& s, const Method& how) {
  const Size ratio = floor_div(s.to, s.from);
  if (!ratio.is_constant() || ratio * s.from != s.to || how.crops() ||
      (s.scale && *s.scale != static_cast<double>(ratio.constant())))
    return std::nullopt;
  const bool centred =
      how.coordinates.starts_with("half_pixel") && how.rounding.starts_with("round");
  const bool cornered = how.coordinates == "asymmetric" && how.rounding == "floor";
  if (ratio == 1 || (how.mode == "nearest" && (centred || cornered))) return ratio.constant();
  return std::nullopt;
}

Value resize(Call& c) {
  const Method how = method_of(c);
  Value x = how.mode == "nearest" ? c[0] : widened(c[0]);
  Value outside;
  for (const Stretch& s : stretches_of(c, how)) {
    if (const std::optional<int64_t> repeats = repeats_of(s, how)) {
      x = repeat_each(x, s.axis, *repeats);
      continue;
    }
    if (s.from == s.to && s.crop_start == 0 && s.crop_end == 1 && s.scale.value_or(1) == 1)
      continue;
    const Value at =
        source_coordinates(c.graph(), x.dtype() == DType::f64 ? DType::f64 : DType::f32, s, how);
    x = how.mode == "nearest" ? sample(x, s, nearest(at, how.rounding))
                              : interpolate(x, s, at, how);
    if (!how.crops()) continue;
    const Value last = size_value(c.graph(), s.from - 1, at.dtype());
    const Value beyond = along(less(at, 0) | less(last, at), s.axis, x.rank());
    outside = outside ? outside | beyond : beyond;
  }
  return cast(outside ? select(outside, how.outside, x) : x, c[0].dtype());
}

constexpr Translator table[] = {
    {"Resize", resize},
    {"Upsample", resize},
};

}  // namespace

Translators resize_ops() { return table; }

}  // namespace graft::onnx
