// Matmul in blocks of small integers: choosing its tiles and tasks.
#include "ops/blockwise.h"

#include <algorithm>

#include "codegen/simd/anchors.h"
#include "codegen/simd/emitter.h"
#include "codegen/simd/tiles.h"

namespace graft::simd {
namespace {

constexpr std::string_view pattern =
#include "block_matmul.c.inc"
    ;

constexpr int64_t vectors = 2;
/// A task reads at least so many bytes of weights, in one stream.
constexpr int64_t smallest_task = 1 << 16;

bool is_block_matmul(const Node& node) { return node.is(BlockMatMul::op); }

Terms block_terms(const Node& /*node*/, const Target& target) {
  const Layout panels({0, 1}, {{0, vectors * target.lanes}});
  return {{{Layout()}, {Layout()}, {Layout()}, {panels}, {panels}}, {Layout()}};
}

Recipe generate_block_matmul(const Region& region, const Target& target) {
  const Node& node = *region.anchor;
  const int64_t bits = node.as<BlockMatMul>().bits;
  const Size& rows = node.type().dim(0);
  const int64_t columns = node.type().dim(1).constant(), depth = node.operands[0].dim(1).constant();
  const int64_t panels = ceil_div(columns, vectors * target.lanes);
  const int64_t wanted = std::max<int64_t>(columns * depth * bits / 8 / smallest_task, 1);
  const int64_t groups = std::min(panels, round_up(wanted, target.workers));
  // Each sum has a total beside it. With few registers, the totals wait in memory.
  const int64_t planes = target.multiplies_bytes() ? 1 : bits / 4;
  const int64_t height = (target.registers >= 32 ? 6 : 4) / planes;
  const int64_t band_rows = std::max(target.cache_bytes / 4 / depth, 4 * height);

  const Size column = Size::index("column", columns);
  Emitter out(region, target, {Size::index("row", rows), column});
  Holes holes = {{"tile_rows", height},
                 {"vectors", vectors},
                 {"bits", bits},
                 {"blocks", depth / BlockMatMul::block},
                 {"rows", out.invariant(rows)},
                 {"columns", columns},
                 {"panels", panels},
                 {"groups", groups},
                 {"tile", pick_tile(halvings(height))},
                 {"epilogue", out.epilogue({column, "active"}, "results[row - top][v]")}};
  for (size_t i = 0; const char* name : {"numbers", "scales", "offsets", "words", "weight_scales"})
    holes.emplace(name, out.pointer(out.address(node.operands[i++], {0, 0})));
  return out.finish(pattern, std::move(holes), ceil_div(rows, band_rows) * groups);
}

}  // namespace

const Anchor block_matmul_anchor = {is_block_matmul, block_terms, generate_block_matmul};

}  // namespace graft::simd
