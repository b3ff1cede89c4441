// Ops that reshape, reorder, repeat or pad a tensor.
#include "import/paddle/ops/common.h"

namespace graft::paddle {
namespace {

Value reshaped(Call& c) {
  return as_onnx(c, "Reshape", {c[0], size_list(c.graph(), sizes_at(c, 1))});
}

Value merged(Call& c) {
  const Value x = c[0];
  if (x.rank() == 0) return flattened(x);
  const int first = normal_axis(c.integer("start_axis"), x.rank());
  const int end = normal_axis(c.integer("stop_axis"), x.rank()) + 1;
  if (end <= first) throw bad_input("its first axis, {}, comes after its last", first);
  return reshape(
      x, joined(joined(dims(x, 0, first), {product(dims(x, first, end))}), dims(x, end, x.rank())));
}

/// An axis that is not of size 1 just stays.
Value squeezed(Call& c) {
  const Value x = c[0];
  Ints axes = integers_at(c, 1);
  if (axes.empty() || x.rank() == 0) axes = axes_between(0, x.rank());
  Ints ones;
  for (const int64_t given : axes)
    if (const int axis = normal_axis(given, x.rank());
        std::ranges::count(ones, axis) == 0 && c.symbols().equal(x.dim(axis), 1))
      ones.push_back(axis);
  return squeeze(x, ones);
}

Value unsqueezed(Call& c) {
  Value x = c[0];
  for (const int64_t axis : integers_at(c, 1)) x = unsqueeze(x, {axis});
  return x;
}

Value expanded(Call& c, Shape shape) {
  for (Size& size : shape)
    if (c.symbols().equal(size, -1)) size = 1;
  return as_onnx(c, "Expand", {c[0], size_list(c.graph(), shape)});
}

Value expanded_as(Call& c) {
  const Shape declared = shape_of(c.integers("target_shape", Ints()));
  return expanded(c, c.has(1) ? c[1].shape() : declared);
}

Value tiled(Call& c) {
  Shape times = sizes_at(c, 1);
  const Value x = unsqueeze(c[0], axes_between(0, std::ssize(times) - c[0].rank()));
  times.insert(times.begin(), x.rank() - times.size(), 1);
  return as_onnx(c, "Tile", {x, size_list(c.graph(), times)});
}

Value repeated(Call& c) {
  c.ignore("output_size");
  return onnx::repeat_each(c[0], normal_axis(c.integer("axis"), c[0].rank()), c.integer("repeats"));
}

Value flipped(Call& c) {
  Value x = c[0];
  for (const int64_t axis : c.integers("axis")) x = reverse(x, axis);
  return x;
}

Value rolled(Call& c) {
  const Shape shifts = sizes_at(c, 1);
  Ints axes = c.integers("axis", Ints());
  Value x = axes.empty() ? flattened(c[0]) : c[0];
  if (axes.empty()) axes = {0};
  check_length("shifts", shifts, axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Size length = x.dim(normal_axis(axes[i], x.rank()));
    if (c.symbols().equal(length, 0)) continue;
    const Size shift = floor_mod(shifts[i], length);
    x = concat({slice(x, axes[i], length - shift, shift), slice(x, axes[i], 0, length - shift)},
               axes[i]);
  }
  return reshape(x, c[0].shape());
}

Value shuffled_channels(Call& c, Value x) {
  const int64_t groups = c.integer("groups");
  const Shape apart = {x.dim(0), groups, floor_div(x.dim(1), groups)};
  return reshape(swap_axes(reshape(x, joined(apart, dims(x, 2, x.rank()))), 1, 2), x.shape());
}

/// A share of the channels comes from the frame before, and as many from the frame after.
Value shifted_in_time(Call& c, Value x) {
  const Size frames = c.integer("seg_num");
  const Value clips =
      reshape(x, joined({floor_div(x.dim(0), frames), frames}, dims(x, 1, x.rank())));
  const auto channels = static_cast<double>(c.symbols().specialise(x.dim(1)));
  const double share = std::min(std::max(0.0, c.real("shift_ratio")), 0.5);  // 0 for NaN.
  const Ints ends = {0, static_cast<int64_t>(static_cast<float>(channels * share)),
                     static_cast<int64_t>(static_cast<float>(channels * share * 2))};
  Shape edge(clips.rank(), 0);
  edge[1] = 1;
  const Value padded = pad(clips, scalar_like(x, 0), edge, edge);
  const auto part = [&](const Size& start, const Size& end, int64_t frame) {
    return slice(slice(padded, 1, frame, frames), 2, start, end - start);
  };
  return reshape(
      concat({part(0, ends[1], 0), part(ends[1], ends[2], 2), part(ends[2], x.dim(1), 1)}, 2),
      x.shape());
}

template <Name op, Name factor>
Value in_blocks(Call& c, Value x) {
  return as_onnx(c, op.letters, {x}, {{"blocksize", c.integer(factor.letters)}, {"mode", "CRD"}});
}

template <bool upper>
Value triangle(Call& c) {
  return as_onnx(c, "Trilu", {c[0], size_value(c.graph(), c.integer("diagonal", 0))},
                 {{"upper", int64_t{upper}}});
}

/// `pairs` has the amounts before and after each of the `axes`.
Value padded(Call& c, Value x, const Shape& pairs, const Ints& axes, Value fill) {
  check_length("paddings", pairs, 2 * axes.size());
  Shape amounts;
  for (size_t side = 0; side < 2; ++side)
    for (size_t i = side; i < pairs.size(); i += 2) amounts.push_back(pairs[i]);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "replicate", "circular"});
  return as_onnx(c, "Pad",
                 {x, size_list(c.graph(), amounts), fill, size_list(c.graph(), shape_of(axes))},
                 {{"mode", mode == "replicate"  ? "edge"
                           : mode == "circular" ? "wrap"
                                                : mode}});
}

Value pad_all(Call& c) {
  const Value x = c[0];
  return padded(c, x, shape_of(c.integers("paddings")), axes_between(0, x.rank()),
                scalar_at(c, 1, x));
}

Value pad_volume(Call& c, Value x) {
  return padded(c, x, sizes_at(c, 1), {4, 3, 2}, scalar_like(x, c.real("pad_value", 0)));
}

// clang-format off
constexpr Row table[] = {
    {"graft.listed",    [](Call& c) { return c[0].rank() == 0 ? flattened(c[0]) : c[0]; }},
    {"reshape",         reshaped,    "reshape2: X ShapeTensor[]|Shape|shape"},
    {"flatten",         merged,      "flatten_contiguous_range: X"},
    {"",                [](Call& c) { return as_onnx(c, "Flatten", {c[0]}, {{"axis", c.integer("axis")}}); },
                        "flatten2: X"},
    {"squeeze",         squeezed,    "squeeze2: X axes"},
    {"unsqueeze",       unsqueezed,  "unsqueeze2: X AxesTensorList[]|AxesTensor|axes"},
    {"transpose",       [](Call& c) { return transpose(c[0], c.integers("perm")); },
                        "transpose2: X perm=axis"},
    {"expand",          [](Call& c) { return expanded(c, sizes_at(c, 1)); },
                        "expand_v2: X Shape|expand_shapes_tensor[]|shape"},
    {"expand_as",       expanded_as, "expand_as_v2: X Y"},
    {"tile",            tiled,       "X RepeatTimes|repeat_times_tensor[]|repeat_times"},
    {"repeat_interleave", repeated,  "X repeats=Repeats axis=dim"},
    {"flip",            flipped},
    {"roll",            rolled,      "X ShiftsTensor|shifts"},
    {"channel_shuffle", on_images<shuffled_channels>},
    {"",                on_images<shuffled_channels>, "shuffle_channel: X groups=group"},
    {"temporal_shift",  on_images<shifted_in_time>},
    {"pixel_shuffle",   on_images<in_blocks<"DepthToSpace", "upscale_factor">>},
    {"pixel_unshuffle", on_images<in_blocks<"SpaceToDepth", "downscale_factor">>},
    {"tril",            triangle<false>},
    {"triu",            triangle<true>},
    {"",                [](Call& c) { return c.flag("lower") ? triangle<false>(c) : triangle<true>(c); },
                        "tril_triu: X"},
    {"pad",             pad_all,     "X pad_value"},
    {"pad3d",           on_images<pad_volume>, "X Paddings|paddings pad_value=value"},
};
// clang-format on

}  // namespace

Rows shape_ops() { return table; }

}  // namespace graft::paddle
