// Reverse-mode differentiation. The gradients are more nodes of the same graph.
#pragma once

#include "ir/graph.h"

namespace graft {

/// For each target, the gradient of the sum of `results[i] * seeds[i]`; null where none reaches it.
/// A target is an independent variable: what it was made from gets nothing through it.
///
/// What `select` does not pick gets a gradient of 0, even where its own slope is not finite.
/// `seeds_are_gated` if they may have come through one.
Values differentiate(const Values& results, const Values& seeds, const Values& targets,
                     bool seeds_are_gated = false);

/// Takes out the marks. If `keeps_apart`, each `apart` leaves a `copy`, which fusion respects.
Graph without_marks(const Graph& graph, bool keeps_apart);
bool has_marks(const Graph& graph);

}  // namespace graft
