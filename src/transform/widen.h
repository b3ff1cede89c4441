// Half-precision arithmetic is done in f32.
#pragma once

#include "ir/graph.h"

namespace graft {

/// Afterwards only leaves, casts and movement have halves. Intermediates stay wide, so that they
/// cannot overflow; a cast in the model still rounds.
Graph widen_halves(const Graph& graph);

}  // namespace graft
