// For each rewrite, what it looks for, and what only looks like it.
#pragma once

#include <span>

#include "ir/graph.h"

namespace graft::test {

struct Example {
  std::string_view rule;
  Value (*build)(Value x);  ///< From f32[2,3,5].
};

/// The rule is the first to fire.
std::span<const Example> hits();
/// No rule fires.
std::span<const Example> near_misses();

}  // namespace graft::test
