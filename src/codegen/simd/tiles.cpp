#include "codegen/simd/tiles.h"

#include <algorithm>

namespace graft::simd {

int64_t panel_width(const Size& columns, bool grouped, DType dtype, const Target& target) {
  const int64_t most = std::max<int64_t>(target.registers / 8 / bulk(dtype), 1);
  if (!columns.is_constant()) return std::min<int64_t>(most, 2) * target.lanes;
  const int64_t count = std::max<int64_t>(columns.constant(), 1);
  // A narrow tile loads more for each product.
  auto cost = [&](int64_t width) {
    const int64_t vectors = ceil_div(width, int64_t{target.lanes});
    return ceil_div(count, width) * (4 * vectors + 1);
  };
  int64_t best = grouped ? 1 : target.lanes;
  for (int64_t width = best; width <= most * target.lanes; width += grouped ? 1 : target.lanes)
    if ((!grouped || count % width == 0) && cost(width) < cost(best)) best = width;
  return best;
}

int64_t tile_rows(int64_t vectors, DType dtype, const Target& target) {
  constexpr int64_t most = 8;  // More would not leave a register for the address of each.
  return std::clamp<int64_t>((target.registers / bulk(dtype) - vectors - 1) / vectors, 1, most);
}

}  // namespace graft::simd
