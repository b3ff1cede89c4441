// Kernels for cores with vector registers, as C with the GNU vector extensions.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/recipe.h"
#include "ir/region.h"
#include "transform/fold.h"

namespace graft::simd {

struct Target {
  int lanes = 4;  ///< Of f32. Vectors of every type have this many.
  int registers = 16;
  int workers = 1;
  int64_t cache_bytes = 1 << 18;
  std::string prelude;
  /// What tuning varies, beside the cache. None of these changes a layout.
  int64_t fewer_rows = 0, most_steps = 512;
  static constexpr int variant_count = 7;

  bool multiplies_bytes() const { return defines(prelude, "gk_add_quads"); }
  bool multiplies_i16() const { return defines(prelude, "gk_add_pairs"); }
  bool multiplies_bf16() const { return defines(prelude, "gk_add_bf16_pairs"); }
};

/// Why there is no kernel for this node; empty if there is one.
std::string refusal(const Node& node, const Target& target);

Terms terms(const Node& node, const Target& target);

struct Tailoring {
  std::string_view name;
  /// The node's result from other `operands`, by tailored ops. Null if those would be no faster.
  Value (*restate)(const Node& node, const Values& operands, bool has_weights,
                   const Target& target);
};

bool may_tailor(const Node& node);
/// The first that gives anything is the best.
std::span<const Tailoring> tailorings();

/// With other tiles. Variant 0 is the target as it is.
Target varied(Target target, int variant);

Recipe generate(const Region& region, const Target& target);
/// A kernel's source, after the definitions that every kernel shares.
std::string with_prelude(const std::string& source, const Target& target);

}  // namespace graft::simd
