// Kernels for devices that run work-groups, in what the GPUs' dialects of C have in common.
#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "codegen/recipe.h"
#include "ir/region.h"

namespace graft::simt {

/// What every GPU has. The smallest blocks of attention then hold heads of 256.
constexpr int64_t least_local_bytes = 32 << 10;

/// Those blocks are a run of queries, so a longer run needs more memory.
constexpr int longest_run(int64_t local_bytes) {
  return local_bytes < 2 * least_local_bytes ? 8 : 16;
}

struct Target {
  int run = 4;         ///< The f32 that an item should load at once.
  int registers = 32;  ///< Of an item, each with such a run.
  int units = 1;       ///< Each runs groups of its own.
  int most_items = 256;
  /// Whether neighbouring items advance together. Otherwise they take turns on a core, where
  /// sharing a row among them only adds work.
  bool in_lockstep = true;
  int64_t local_bytes = least_local_bytes;
  std::string prelude;
  /// What tuning varies: a tile's depth, in quarters of the usual, and the most rows of a part.
  /// Fewer than 8 also rule out the largest tiles.
  int64_t stage_quarters = 4, most_rows = 8;
  static constexpr int variant_count = 5;

  /// The most items in a group that do not depend on each other, a power of two.
  int64_t items() const { return std::bit_floor(static_cast<unsigned>(std::min(most_items, 256))); }
  /// The same for items that work together.
  int64_t partners() const { return in_lockstep ? items() : 1; }
  /// How many of so many neighbours an item can always take at once.
  int64_t run_in(const Size& length) const {
    int64_t some = run;
    while (floor_mod(length, some) != 0) some /= 2;
    return some;
  }
  bool has_f64() const { return defines(prelude, "GK_HAS_F64"); }
};

/// Why there is no kernel for this node; empty if there is one.
std::string refusal(const Node& node, const Target& target);
Terms terms(const Node& node, const Target& target);
/// With other tiles. Variant 0 is the target as it is.
Target varied(Target target, int variant);
Recipe generate(const Region& region, const Target& target);
/// A kernel's source, after the definitions that every kernel shares.
std::string with_prelude(const std::string& source, const Target& target);

}  // namespace graft::simt
