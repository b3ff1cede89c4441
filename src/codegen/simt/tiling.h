// How a product is cut into tiles for groups, and those into parts for registers.
#pragma once

#include "codegen/simt/simt.h"

namespace graft::simt {

/// What to expect of a size that varies.
constexpr int64_t usual_size = 128;

/// `batches` products of [rows, depth] by [depth, columns].
struct Extents {
  Size batches, rows, columns, depth;
  int64_t usual_rows = usual_size;
};

struct Tiling {
  int64_t rows, vectors;  ///< Of a part.
  int64_t down, across;   ///< The parts in a tile.
  int64_t slices;         ///< The items that share a part's depth.
  int64_t stage;          ///< The depth that local memory holds at once.
  int64_t run;
  bool is_shared;  ///< Otherwise one item takes all the parts in turn.

  int64_t height() const { return down * rows; }
  int64_t width() const { return across * vectors * run; }
  int64_t items() const { return is_shared ? down * across * slices : 1; }
  /// Local memory holds a stage, and at the end the sums of the slices.
  int64_t stage_bytes() const { return 4 * (height() * (stage + run) + stage * (width() + run)); }
  int64_t sums_bytes() const { return slices > 1 ? 4 * slices * height() * width() : 0; }
};

Tiling choose_tiling(const Extents& product, const Target& target);

}  // namespace graft::simt
