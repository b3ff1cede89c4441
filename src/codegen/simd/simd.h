// Kernels for cores with vector registers, as C with the GNU vector extensions.
#pragma once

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

  bool multiplies_bytes() const { return defines(prelude, "gk_add_quads"); }
  bool multiplies_i16() const { return defines(prelude, "gk_add_pairs"); }
  bool multiplies_bf16() const { return defines(prelude, "gk_add_bf16_pairs"); }
};

/// Why there is no kernel for this node; empty if there is one.
std::string refusal(const Node& node, const Target& target);

Terms terms(const Node& node, const Target& target);

bool may_tailor(const Node& node);
/// The node's result from other `operands`, by tailored ops. Null if those would be no faster.
/// `known` is of the node's graph.
Value tailor(const Node& node, const Values& operands, const std::vector<Known>& known,
             const Target& target, bool allows_winograd);

Recipe generate(const Region& region, const Target& target);
/// A kernel's source, after the definitions that every kernel shares.
std::string with_prelude(const std::string& source, const Target& target);

}  // namespace graft::simd
