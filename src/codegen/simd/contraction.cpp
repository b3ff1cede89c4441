// Matmul and convolution: choosing the tiles, and saying where each row of the left operand is.
#include "ops/contraction.h"

#include <algorithm>

#include "base/error.h"
#include "codegen/simd/anchors.h"
#include "codegen/simd/factors.h"
#include "codegen/simd/tiles.h"
#include "ops/check.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "contraction.c.inc"
    ;

constexpr int64_t most_band_rows = 256;
/// Fewer multiplications than this are not worth another thread.
constexpr int64_t smallest_task = 1 << 16;
/// A convolution over so few channels reads them in any layout: it is usually that of an input.
constexpr int64_t few_channels = 4;

bool is_product(const Node& node) {
  return (is_matmul(node) || is_convolution(node)) && Factors::fit(node);
}

bool reads_any_layout(const Node& node) {
  const Value x = node.operands[0];
  return node.is(Conv::op) && x.dtype() == DType::f32 &&
         is_static(Shape(x.shape().begin() + 1, x.shape().end())) &&
         x.dim(1).constant() <= few_channels && node.as<Conv>().groups == 1;
}

int64_t width_for(const Node& node, const Target& target) {
  const DType dtype = node.type().dtype;
  if (is_matmul(node)) return shared_panel_width(node.type().dim(-1), dtype, target);
  const int64_t groups = node.as<Conv>().groups;
  return panel_width(floor_div(node.type().dim(1), groups), groups > 1, dtype, target);
}

Terms contraction_terms(const Node& node, const Target& target) {
  const int rank = node.operands[1].rank();
  const int columns = is_matmul(node) ? rank - 1 : 0, depth = is_matmul(node) ? rank - 2 : 1;
  std::vector<Layout::Block> blocks = {{columns, width_for(node, target)}};
  const int64_t pack = Factors(node, target).pack();
  if (pack > 1) blocks.push_back({depth, pack});
  const Layout panels(Layout::with_innermost(depth, rank).order(rank), blocks);
  const Layout rows = is_matmul(node) ? Layout() : Layout::with_innermost(1, rank);
  // A view might not keep the packs aligned.
  Terms terms{{{rows, pack == 1}, {panels}}, {rows}};
  if (reads_any_layout(node)) terms.operands[0] = {};
  for (const Value table : std::span(node.operands).subspan(2)) {
    const bool has_columns = table.rank() > 0 && table.dim(1) == node.operands[1].dim(columns);
    terms.operands.push_back({has_columns ? Layout({1, 0}, {{1, blocks[0].size}}) : Layout()});
  }
  return terms;
}

/// Either op as products of [rows, taps x depth] by [taps x depth, columns]. The indices are in
/// the template's variables.
struct Product {
  Size batches = 1, rows, columns, depth;
  int64_t taps = 1;
  Index result, left, right;  ///< The last two are at the start of the depth.
  std::vector<Size> inside;   ///< If one is negative, the row lies in the padding.
  /// Of windows. `left` is then in terms of `pixel`, which is counted up rather than divided out.
  Shape image;
  Index pixel;
};

Product as_product(const Node& matmul, int64_t width) {
  const Value a = matmul.operands[0];
  const Value b = matmul.operands[1];
  const Shape& shape = matmul.type().shape;
  // Axes along which the right operand does not change only add rows.
  size_t batch_axes = shape.size() - 2;
  const Index used = broadcast_index(b.shape(), Index(shape.size(), 1));
  for (int64_t back = 3; batch_axes > 0 && (back > b.rank() || used.end()[-back] == 0); ++back)
    --batch_axes;
  const auto batch = std::span(shape).first(batch_axes);
  const auto rows = std::span(shape).subspan(batch_axes, shape.size() - 1 - batch_axes);

  Product p{product(batch), product(rows), shape.back(), a.dim(-1)};
  p.result = unflatten(Size::index("batch", p.batches), batch);
  for (const Size& i : unflatten(Size::index("row", p.rows), rows)) p.result.push_back(i);
  p.result.push_back(0);
  p.left = broadcast_index(a.shape(), p.result);
  p.right = broadcast_index(b.shape(), p.result);
  p.right.end()[-2] = 0;
  p.right.back() = Size::index("panel", ceil_div(p.columns, width)) * width;
  p.result.back() = Size::index("column", p.columns);
  return p;
}

Product as_product(const Node& node, const Conv& conv, int64_t width) {
  const Value x = node.operands[0];
  const Value w = node.operands[1];
  const Shape kernel(w.shape().begin() + 2, w.shape().end());
  Shape pixels = node.type().shape;
  pixels.erase(pixels.begin() + 1);

  Product p{1, product(pixels), w.dim(0), w.dim(1), product(kernel).constant()};
  const Size first_column = Size::index("panel", ceil_div(p.columns, width)) * width;
  p.result = unflatten(Size::index("row", p.rows), pixels);
  if (p.taps > 1 || product(shape_of(conv.strides)) != 1) {
    p.image = pixels;
    for (const Size& size : pixels)
      p.pixel.push_back(size == 1 ? 0 : Size::index(sformat("pixel[r][{}]", p.pixel.size()), size));
  }
  const Index pixel = p.pixel.empty() ? p.result : p.pixel;
  const Index tap = unflatten(Size::index("tap", p.taps), kernel);
  const Size group =
      conv.groups == 1 ? 0 : floor_div(first_column, floor_div(p.columns, conv.groups));
  p.left = {pixel[0], group * p.depth};
  for (size_t i = 0; i < kernel.size(); ++i) {
    p.left.push_back(pixel[i + 1] * conv.strides[i] + tap[i] * conv.dilations[i] - conv.before[i]);
    if (conv.before[i] != 0) p.inside.push_back(p.left.back());
    if (conv.after[i] != 0) p.inside.push_back(x.shape()[i + 2] - 1 - p.left.back());
  }
  p.right = Index(w.shape().size(), 0);
  p.right[0] = first_column;
  p.result.insert(p.result.begin() + 1, Size::index("column", p.columns));
  return p;
}

struct Tiling {
  int64_t width, vectors, rows;
  int64_t chunk, stage;
  Size chunks, panels, bands;
  Ints heights;     ///< The tiles to have code for, tallest first.
  int64_t fetches;  ///< The cache lines of the next stage to ask for at each step.
};

Size count_bands(const Product& p, const Tiling& t, int workers) {
  const Size tiles = ceil_div(p.rows, t.rows);
  const Size needed = ceil_div(tiles, most_band_rows / t.rows);
  if (!t.panels.is_constant() || !p.batches.is_constant()) return needed;
  const int64_t others = std::max<int64_t>((t.panels * p.batches).constant(), 1);
  const Size work = p.rows * p.taps * p.depth * t.width;
  // A worker that keeps its rows from kernel to kernel finds them in its own cache. That is worth
  // reading all the weights, if they are fewer than the elements that would change hands.
  const Size gain = p.rows * (2 * p.depth + p.columns) - 2 * p.taps * p.depth * p.columns;
  const bool keeps_rows = p.batches == 1 && gain.is_constant() &&
                          gain.constant() > smallest_task / 4 &&
                          tiles.constant() >= 4 * int64_t{workers};
  auto is_enough = [&](int64_t bands) {
    if (keeps_rows) return bands % workers == 0;
    return bands * others % workers == 0 || bands * others >= 8 * int64_t{workers} ||
           (tiles.is_constant() && bands >= tiles.constant()) ||
           (work.is_constant() && work.constant() < bands * smallest_task);
  };
  int64_t bands = needed.is_constant() ? needed.constant() : 1;
  while (!is_enough(bands)) ++bands;
  return needed.is_constant() ? bands : needed * bands;
}

Tiling choose_tiling(const Product& p, int64_t width, const Factors& factors,
                     const Target& target) {
  const DType dtype = factors.left();
  Tiling t{.width = width, .vectors = ceil_div(width, int64_t{target.lanes})};
  t.rows = tile_rows(t.vectors, dtype, target);
  if (p.rows.is_constant()) {
    t.rows = std::clamp<int64_t>(p.rows.constant(), 1, t.rows);
    t.heights = {t.rows};
    if (p.rows.constant() % t.rows != 0) t.heights.push_back(p.rows.constant() % t.rows);
  } else {
    t.heights = halvings(t.rows);
  }

  // A stage and the next one stay in the cache, beside the rows.
  const int64_t step_bytes = width * 4 * bulk(dtype), together = factors.per_element();
  const int64_t steps =
      std::clamp<int64_t>(target.cache_bytes / 8 / step_bytes, 64, target.most_steps);
  t.chunk = steps;
  t.chunks = floor_div(p.depth, steps) + 1;
  if (p.depth.is_constant()) {
    const int64_t depth = std::max<int64_t>(p.depth.constant(), 1);
    t.chunk = round_up(ceil_div(depth, ceil_div(depth, steps)), together);
    t.chunks = ceil_div(depth, t.chunk);
  }
  t.stage = t.chunks == 1 ? ceil_div(p.taps, ceil_div(p.taps * t.chunk, steps)) : 1;
  t.panels = ceil_div(p.columns, width);
  t.bands = count_bands(p, t, target.workers);
  const Size tiles = ceil_div(ceil_div(p.rows, t.rows), t.bands);
  const int64_t stored_bytes = width * bits(factors.right()) / 8 / together;
  t.fetches = tiles.is_constant()
                  ? ceil_div(stored_bytes, cache_line * std::max<int64_t>(tiles.constant(), 1))
                  : 1;
  return t;
}

/// Where the rows of the left operand are. A tap moves them all by one shift, so a tile that stays
/// clear of the padding finds its rows only once.
Holes locate_rows(Emitter& out, const Product& p, const Address& left, int64_t elements_in_t) {
  const Size tap = Size::index("tap", p.taps);
  const Size corner = left.offset.substitute(tap, 0);
  Size shift = left.offset - corner;
  for (const Size& coordinate : p.pixel)
    if (coordinate != 0) shift = shift.substitute(coordinate, 0);
  // Only a view that regroups the image leaves any.
  const Size rest = left.offset - corner - shift;
  const auto any_negative = [&](const std::vector<Size>& sizes) {
    std::vector<std::string> terms;
    for (const Size& size : sizes)
      if (!size.never_negative()) terms.push_back(out.integer(size));
    return terms.empty() ? "0" : sformat("(({})) < 0", join(terms, ") | ("));
  };

  std::vector<Size> edges = {rest == 0 ? 0 : -1};
  for (const Size& size : p.inside)
    edges.insert(edges.end(), {size.substitute(tap, 0), size.substitute(tap, p.taps - 1)});
  const std::string find_corner = out.fragment([&] {
    out.line("left[r] = corner[r] = (const T*)({});", out.pointer({left.base, corner}));
    out.line("is_irregular |= {};", any_negative(edges));
  });
  const std::string find_shift = out.fragment(
      [&] { out.line("const i64 shift = {};", out.integer(floor_div(shift, elements_in_t))); });
  const std::string find_row = out.fragment([&] {
    const std::string outside = any_negative(p.inside);
    out.line("left[r] = {} ? padding : corner[r] + ({});", outside,
             out.integer(floor_div(rest, elements_in_t)));
  });
  const Size stride =
      p.pixel.empty() ? stride_along(corner, Size::index("row", p.rows)).value_or(0) : 0;
  const bool is_even = stride.is_constant() && std::abs(stride.constant()) < INT32_MAX;
  std::vector<std::string> image;
  for (const Size& size : p.image) image.push_back(out.invariant(size));
  return {{"axes", image.size()},
          {"image", join(image)},
          {"spacing", is_even ? stride.constant() / elements_in_t : 0},
          {"find_corner", find_corner},
          {"find_shift", find_shift},
          {"find_row", find_row}};
}

/// How far from the start of a row its `k`th element is, and how long a row of padding must be.
Holes space_elements(Emitter& out, const Node& node, const Product& p) {
  const Size k = Size::index("(k)", p.depth);
  Size deep = k;
  if (reads_any_layout(node)) {
    Index index(p.left.size(), 0);
    index[1] = k;
    deep = node.operands[0].type().offset(index);
  }
  return {{"deep", out.invariant(deep)},
          {"padding", p.inside.empty() || p.depth == 0 ? 1 : deep.substitute(k, p.depth - 1) + 2}};
}

Recipe generate_contraction(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const Factors factors(node, target);
  const int64_t width = width_for(node, target);
  Product p = is_matmul(node) ? as_product(node, width) : as_product(node, node.as<Conv>(), width);
  p.depth = floor_div(p.depth, factors.pack());
  const Tiling t = choose_tiling(p, width, factors, target);

  Emitter out(region, target, p.result);
  Holes holes = locate_rows(out, p, out.address(node.operands[0], p.left), factors.pack());
  holes.merge(space_elements(out, node, p));
  holes.merge(factors.holes(out, p.columns));
  const std::string find_panel = out.fragment([&] {
    out.line("const W* weights = (const W*)({});",
             out.pointer(out.address(node.operands[1], p.right)));
  });
  const bool whole_vectors = width % target.lanes == 0 && floor_mod(p.columns, target.lanes) == 0;
  const std::string epilogue =
      out.epilogue({Size::index("column", p.columns), whole_vectors ? "LANES" : "active",
                    width % target.lanes == 0},
                   factors.sums("sums[(row - top) * VECTORS + v]"));

  const int64_t row_bytes = t.vectors * target.lanes * bulk(factors.left()) * 4;
  // Where the rows vary, the tallest tile is spared a second form.
  const int64_t few = !is_matmul(node) ? 0 : p.rows.is_constant() ? t.rows : t.rows - 1;
  const bool unpacks = (is_half(factors.right()) || factors.right() != factors.left()) &&
                       !(few - p.rows).never_negative();
  holes.insert({{"tile_rows", t.rows},
                {"vectors", t.vectors},
                {"width", width},
                {"chunk", t.chunk},
                {"stage", t.stage},
                {"fetches", t.fetches},
                {"few", few},
                {"sums_bytes", most_band_rows * row_bytes},
                {"chunks", out.invariant(t.chunks)},
                {"depth", out.invariant(p.depth)},
                {"taps", p.taps},
                {"batches", out.invariant(p.batches)},
                {"panels", out.invariant(t.panels)},
                {"rows", out.invariant(p.rows)},
                {"columns", out.invariant(p.columns)},
                {"ragged", floor_mod(p.columns, width) == 0 ? 0 : 1},
                {"find_panel", find_panel},
                {"tile", pick_tile(t.heights)},
                {"unroll", out.is_short() ? "GK_UNROLL" : "GK_ROLLED"},
                {"epilogue", epilogue}});
  return out.finish(pattern, std::move(holes), p.batches * t.bands * t.panels,
                    (most_band_rows + (unpacks ? t.stage * t.chunk : 0)) * row_bytes);
}

}  // namespace

const Anchor contraction_anchor = {is_product, contraction_terms, generate_contraction};

}  // namespace graft::simd
