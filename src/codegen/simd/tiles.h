// Tiles of sums that stay in registers while a product goes through its depth.
#pragma once

#include "codegen/simd/simd.h"

namespace graft::simd {

constexpr int64_t cache_line = 64;

/// The registers that a vector of this type takes.
inline int64_t bulk(DType dtype) { return bits(dtype) == 64 ? 2 : 1; }

/// How many columns a panel of the right operand has. With groups, no panel may straddle two.
int64_t panel_width(const Size& columns, bool grouped, DType dtype, const Target& target);
/// The same for a matmul, which may have too few rows to share: so the workers get equally many
/// panels, if that costs little.
int64_t shared_panel_width(const Size& columns, DType dtype, const Target& target);
/// The most rows that a tile of so many vectors can have.
int64_t tile_rows(int64_t vectors, DType dtype, const Target& target);
/// Heights from which any number of rows can be made up, tallest first.
Ints halvings(int64_t height);
/// The statement that runs `TILE(n)` for the tallest of them that fits between `top` and `end`.
std::string pick_tile(const Ints& heights);

}  // namespace graft::simd
