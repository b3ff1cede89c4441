#include "codegen/simd/tiles.h"

#include <algorithm>
#include <bit>

namespace graft::simd {

namespace {

/// A narrow tile loads more for each product, and one of over four vectors has too few rows.
int64_t cost_of(int64_t columns, int64_t width, const Target& target) {
  const int64_t vectors = ceil_div(width, int64_t{target.lanes});
  return ceil_div(columns, width) * (4 * vectors + (vectors > 4 ? 2 : 1));
}

}  // namespace

int64_t panel_width(const Size& columns, bool grouped, DType dtype, const Target& target) {
  const int64_t most = std::max<int64_t>(target.registers / 6 / bulk(dtype), 1);
  if (!columns.is_constant()) return std::min<int64_t>(most, 2) * target.lanes;
  const int64_t count = std::max<int64_t>(columns.constant(), 1);
  int64_t best = grouped ? 1 : target.lanes;
  for (int64_t width = best; width <= most * target.lanes; width += grouped ? 1 : target.lanes)
    if ((!grouped || count % width == 0) &&
        cost_of(count, width, target) < cost_of(count, best, target))
      best = width;
  return best;
}

int64_t shared_panel_width(const Size& columns, DType dtype, const Target& target) {
  const int64_t best = panel_width(columns, false, dtype, target);
  if (!columns.is_constant()) return best;
  const int64_t count = columns.constant();
  const auto longest_share = [&](int64_t width) {
    return ceil_div(ceil_div(count, width), int64_t{target.workers}) * width;
  };
  const int64_t narrower = best - target.lanes;
  const bool is_better = narrower > 0 && longest_share(narrower) * 20 < longest_share(best) * 19 &&
                         cost_of(count, narrower, target) * 19 <= cost_of(count, best, target) * 20;
  return is_better ? narrower : best;
}

int64_t tile_rows(int64_t vectors, DType dtype, const Target& target) {
  constexpr int64_t most = 8;  // More would not leave a register for the address of each.
  const int64_t fitting = std::min((target.registers / bulk(dtype) - vectors - 1) / vectors, most);
  return std::max<int64_t>(fitting - target.fewer_rows, 1);
}

Target varied(Target target, int variant) {
  struct Change {
    int64_t fewer_rows, most_steps, cache_quarters;
  };
  constexpr Change changes[Target::variant_count] = {
      {0, 512, 4}, {0, 2048, 16}, {0, 128, 1}, {1, 512, 4}, {0, 1024, 8}, {0, 256, 2}, {2, 512, 4}};
  target.fewer_rows = changes[variant].fewer_rows;
  target.most_steps = changes[variant].most_steps;
  target.cache_bytes = target.cache_bytes * changes[variant].cache_quarters / 4;
  return target;
}

Ints halvings(int64_t height) {
  Ints heights;
  for (; height > 0; height = static_cast<int64_t>(std::bit_floor<uint64_t>(height - 1)))
    heights.push_back(height);
  return heights;
}

std::string pick_tile(const Ints& heights) {
  std::string code;
  for (const int64_t height : heights)
    code += height == heights.back() ? sformat("TILE({});", height)
                                     : sformat("if (end - top >= {0}) TILE({0});\nelse ", height);
  return code;
}

}  // namespace graft::simd
