// Giving each tensor its layout and its stored type, and each node its last provider.
#pragma once

#include <functional>

#include "compile/place.h"

namespace graft {

struct Freedom {
  /// Whether a product of halves may give its f32 sums without rounding them.
  std::function<bool(const Node&)> to_widen = [](const Node&) { return false; };
  /// Whether outputs may lie as they are made. Otherwise they are row-major.
  bool of_outputs = false;
};

/// Picks among the ways that providers offer, so that kernels and conversions together take the
/// least time, and adds the conversions: `op::copy` for a layout, `op::cast` for a type. Those of
/// weights cost nothing, as they are folded.
Placed select_forms(const Placed& placed, Placer& placer, const Freedom& freedom);

}  // namespace graft
