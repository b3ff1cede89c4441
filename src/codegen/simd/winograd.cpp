// The kernel of Winograd's convolution, and a model of its time that picks the tiles and the tasks.
#include "codegen/simd/tailored/winograd.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "codegen/simd/tiles.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "winograd.c.inc"
    ;

/// Times are in multiply-adds of a vector. So many take as long as a vector of weights takes to
/// come from memory, for each of its lanes; from a shared cache it comes twice as fast.
constexpr double fetch_per_lane = 1.8;
/// To take a vector to one point, or back from it.
constexpr double transform = 8;

struct Problem {
  int64_t tile, channels, filters, width;
  Size down, across, tiles;

  Problem(const Shape& result, int64_t channels, int64_t tile, const Target& target)
      : tile(tile),
        channels(channels),
        filters(result[1].constant()),
        width(panel_width(filters, false, DType::f32, target)),
        down(ceil_div(result[2], tile)),
        across(ceil_div(result[3], tile)),
        tiles(result[0] * down * across) {}

  int64_t points() const { return (tile + 2) * (tile + 2); }
  int64_t panels() const { return ceil_div(filters, width); }
};

struct Split {
  int64_t bands, groups;
  double time = HUGE_VAL;
};

/// Each band reads all of its group's weights, and each group transforms all of its band's pixels.
Split split_work(const Problem& p, int64_t tiles, const Target& target) {
  const int64_t vectors = p.width / target.lanes, rows = tile_rows(vectors, DType::f32, target);
  const auto cache = static_cast<double>(target.cache_bytes);
  Split best{1, 1};
  for (int64_t band = 1; band <= std::min<int64_t>(tiles, 8 * rows); ++band)
    for (int64_t groups = 1; groups <= std::min<int64_t>(p.panels(), target.workers); ++groups) {
      const int64_t bands = ceil_div(tiles, band);
      const int64_t turns = ceil_div(bands * groups, int64_t{target.workers});
      const int64_t panels = ceil_div(p.panels(), groups);
      const auto weights = static_cast<double>(p.points() * p.channels * panels * vectors);
      const auto held = static_cast<double>(4 * band * p.points() * (p.channels + p.width));
      const bool stays = weights * 4 * target.lanes + held < cache;
      // A short tile waits for its loads.
      const double products = weights * static_cast<double>(band + ceil_div(band, rows));
      const double fetches = weights * fetch_per_lane * target.lanes;
      const double transforms = transform * static_cast<double>(band * p.points()) *
                                static_cast<double>(p.channels + panels * p.width) / target.lanes;
      const double again = std::max(products, stays ? 0 : fetches / 2);
      const double time = (std::max(products, fetches) + again * static_cast<double>(turns - 1) +
                           transforms * static_cast<double>(turns)) *
                          (1 + 0.2 * std::min(held / cache, 2.0));
      if (time < best.time) best = {bands, groups, time};
    }
  return best;
}

std::string pick_height(const std::set<int64_t>& heights) {
  std::string code;
  for (const int64_t height : heights)
    code += sformat("{0}if (rows == {1}) PASS({1});", code.empty() ? "" : "\nelse ", height);
  return code;
}

Terms winograd_terms(const Node& node, const Target& target) {
  const Layout channels_last = Layout::with_innermost(1, 4);
  const int64_t width = panel_width(node.type().dim(1), false, DType::f32, target);
  return {{{channels_last, true}, {Layout({3, 0, 1, 2}, {{3, width}})}}, {channels_last}};
}

Recipe generate_winograd(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const auto how = node.as<WinogradConv>();
  const Value x = node.operands[0], w = node.operands[1];
  const Shape& shape = node.type().shape;
  const Problem p(shape, w.dim(2).constant(), w.dim(0).constant() - 2, target);
  const int64_t vectors = p.width / target.lanes, rows = tile_rows(vectors, DType::f32, target);

  // Where the size varies, the plan for one image is repeated, or that for a usual one.
  const Size image = p.down * p.across;
  const int64_t planned = p.tiles.is_constant() ? p.tiles.constant()
                          : image.is_constant() ? image.constant()
                                                : 16 * rows * target.workers;
  const Split split = split_work(p, planned, target);
  const int64_t band = ceil_div(planned, split.bands);
  const Size bands =
      image.is_constant() ? floor_div(p.tiles, planned) * split.bands : ceil_div(p.tiles, band);
  std::set<int64_t> heights;
  for (int64_t count = image.is_constant() ? planned / split.bands : 1; count <= band; ++count) {
    const int64_t passes = ceil_div(count, rows);
    heights.insert({count / passes, ceil_div(count, passes)});
  }

  const Size n = Size::index("image", shape[0]), column = Size::index("column", p.filters);
  Emitter out(region, target, {n, column, Size::index("y", shape[2]), Size::index("x", shape[3])});
  const std::string find_pixel = out.fragment([&] {
    out.line("pixels[i * SPAN + j] = ((u64)y < {}) & ((u64)x < {}) ? {} : zeros;",
             out.invariant(x.dim(2)), out.invariant(x.dim(3)),
             out.pointer(
                 out.address(x, {n, 0, Size::index("y", x.dim(2)), Size::index("x", x.dim(3))})));
  });
  const std::string epilogue = out.epilogue({column, "active"}, "result[(y - top) * TILE + dx]");
  const int64_t depth = round_up(p.channels, target.lanes);
  return out.finish(
      pattern,
      {{"tile", p.tile},
       {"channels", p.channels},
       {"filters", p.filters},
       {"tile_rows", rows},
       {"vectors", vectors},
       {"groups", split.groups},
       {"band", band},
       {"fetches", ceil_div(4 * p.width, cache_line * ceil_div(band, rows))},
       {"inner_point", winograd_points(p.tile).front()},
       {"outer_point", winograd_points(p.tile).back()},
       {"to_taps", join(to_taps(p.tile))},
       {"down", out.invariant(p.down)},
       {"across", out.invariant(p.across)},
       {"tiles", out.invariant(p.tiles)},
       {"height", out.invariant(shape[2])},
       {"width", out.invariant(shape[3])},
       {"above", out.invariant(how.before[0])},
       {"before", out.invariant(how.before[1])},
       {"weights", out.pointer(out.address(w, Index(4, 0)))},
       {"find_pixel", find_pixel},
       {"pass", pick_height(heights)},
       {"unroll", out.is_short() ? "GK_UNROLL" : "GK_ROLLED"},
       {"epilogue", epilogue}},
      bands * split.groups,
      4 * (band * (p.points() + 1) * p.width + p.points() * (band * depth + target.lanes)));
}

}  // namespace

const Anchor winograd_anchor = {[](const Node& node) { return node.is(WinogradConv::op); },
                                winograd_terms, generate_winograd};

int64_t best_winograd_tile(const Node& node, bool has_constant_weights, const Target& target) {
  const auto how = node.as<Conv>();
  const Value w = node.operands[1];
  if (w.rank() != 4 || w.dim(2) != 3 || w.dim(3) != 3 || w.dtype() != DType::f32 ||
      how.groups != 1 || how.strides != Ints{1, 1} || how.dilations != Ints{1, 1})
    return 0;
  const Shape shape = shape_of(evaluate(node.type().shape, node.graph->symbols().hints()));
  const int64_t channels = w.dim(1).constant();
  if (product(shape) == 0 || channels < std::max(target.lanes, 8)) return 0;

  const auto weights =
      static_cast<double>(9 * channels * ceil_div(shape[1], target.lanes).constant());
  const auto pixels = static_cast<double>((shape[0] * shape[2] * shape[3]).constant());
  // Weights that change are written in every run, which fetches their place and then evicts it.
  const double writing = has_constant_weights ? 0 : 2 * fetch_per_lane * target.lanes;
  // A tile of six rows takes seven steps, as in `split_work`.
  const double direct = weights *
                        (std::max(pixels * 7 / 6, fetch_per_lane * target.lanes) + writing) /
                        target.workers;
  // Larger weights and larger errors have to be paid for.
  int64_t best = 0;
  double least = direct;
  for (const int64_t tile : {2, 4}) {
    const Problem p(shape, channels, tile, target);
    const double time = split_work(p, p.tiles.constant(), target).time +
                        weights * static_cast<double>(p.points()) / 9 * writing / target.workers;
    if (time < 0.87 * least) best = tile, least = time;
  }
  return best;
}

}  // namespace graft::simd
