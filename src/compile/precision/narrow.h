// Rounding an f32 graph as a policy says.
#pragma once

#include "compile/precision/precision.h"

namespace graft {

/// Inputs and outputs keep their types. Each cast that is added gets one of the `reasons`.
Graph narrow_floats(const Graph& graph, const PrecisionPolicy& policy, Placer& placer,
                    const Wishes& wishes, Precision::Reasons& reasons);

inline const Origin* first_origin(const Node& node) {
  return node.origins.empty() ? nullptr : node.origins.front().get();
}

/// Whether the user asked for this cast, and not a pass.
inline bool is_written_cast(const Node& cast) {
  return !cast.origins.empty() && cast.origins.front()->op.starts_with("Cast");
}

}  // namespace graft
