// The gradient of a convolution's weights, for one group.
#include <algorithm>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "codegen/simd/tiles.h"
#include "ops/conv_gradient.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "weight_gradient.c.inc"
    ;

/// With fewer, packing the filters' gradients would take a large share of the time.
constexpr int64_t slab_rows = 128;
constexpr int64_t most_taps = 256, most_panels = 4, chunk = 128;

bool is_ungrouped(const Node& node) {
  return node.is(ConvWeightGradient::op) && node.type().dtype == DType::f32 &&
         node.as<ConvWeightGradient>().groups == 1 && node.type().count() != 0 &&
         count_of(node.as<ConvWeightGradient>().kernel) <= most_taps;
}

Terms weight_gradient_terms(const Node& node, const Target& /*target*/) {
  const Layout channels_last = Layout::with_innermost(1, node.type().rank());
  return {{{channels_last}, {channels_last}}, {Layout()}};
}

Recipe generate_weight_gradient(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<ConvWeightGradient>();
  const Value x = node.operands[0], dy = node.operands[1];
  const Shape& shape = node.type().shape;
  const int64_t filters = shape[0].constant(), channels = shape[1].constant();
  const int64_t taps = count_of(how.kernel);
  int64_t slab = std::min(channels, round_up(ceil_div(slab_rows, taps), target.lanes));
  // Even slabs, of which none is nearly empty.
  while (slab > 4 * int64_t{target.lanes} && channels % slab != 0) slab -= target.lanes;
  const int64_t joined =
      channels < target.lanes && how.dilations.back() == 1 ? how.kernel.back() : 1;

  int64_t width = panel_width(filters, false, DType::f32, target);
  int64_t panels = std::min(most_panels, ceil_div(filters, width));
  const auto tasks = [&] { return ceil_div(channels, slab) * ceil_div(filters, panels * width); };
  while (panels > 1 && tasks() % target.workers != 0 && tasks() < 8 * int64_t{target.workers})
    --panels;
  if (tasks() < target.workers && width % (2 * int64_t{target.lanes}) == 0) width /= 2;
  const int64_t vectors = width / target.lanes;

  const Size column = Size::index("column", channels * taps);
  Index point = unflatten(column, std::span(shape).subspan(1));
  point.insert(point.begin(), Size::index("filter", filters));
  Emitter out(region, target, point);

  Shape pixels = dy.shape();
  pixels[1] = 1;
  const Index pixel = unflatten(Size::index("pixel", product(pixels)), pixels);
  const std::string find_seen = out.fragment([&] {
    const Index tap = unflatten(Size::index("tap", taps), shape_of(how.kernel));
    Index index = {pixel[0], 0};
    for (size_t i = 0; i < tap.size(); ++i) {
      const Size at = pixel[i + 2] * how.strides[i] + tap[i] * how.dilations[i] - how.before[i];
      const std::string name = out.let("i64", out.integer(at));
      out.line("if ((u64){} >= (u64){}) return 0;", name, out.invariant(x.shape()[i + 2]));
      index.push_back(Size::index(name, x.shape()[i + 2]));
    }
    out.line("return {};", out.pointer(out.address(x, index)));
  });
  const std::string find_given =
      out.fragment([&] { out.line("return {};", out.pointer(out.address(dy, pixel))); });

  const int64_t rows = taps / joined * round_up(joined * slab, target.lanes);
  const int64_t scratch_bytes =
      round_up(4 * ((panels * rows + chunk) * width + (chunk + 1) * rows), alignment);
  return out.finish(
      pattern,
      {{"tile_rows", tile_rows(vectors, DType::f32, target)},
       {"joined", joined},
       {"vectors", vectors},
       {"panels", panels},
       {"taps", taps},
       {"slab", slab},
       {"channels", channels},
       {"filters", filters},
       {"chunk", chunk},
       {"scratch_bytes", scratch_bytes},
       {"pixels", out.invariant(product(pixels))},
       {"seen_pace", channels * how.strides.back()},
       {"find_seen", find_seen},
       {"find_given", find_given},
       {"unroll", taps / joined <= 9 ? "GK_UNROLL" : "GK_ROLLED"},
       {"epilogue",
        out.epilogue({column, "active", slab == channels || slab * taps % target.lanes == 0},
                     "square[row]")}},
      tasks(), scratch_bytes);
}

}  // namespace

const Anchor weight_gradient_anchor = {is_ungrouped, weight_gradient_terms,
                                       generate_weight_gradient};

}  // namespace graft::simd
