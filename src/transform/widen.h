// Half-precision arithmetic is done in f32.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

/// Afterwards only leaves, casts, movement, widening products and the nodes that are `spared` have
/// halves. Intermediates stay wide, so that they cannot overflow; a cast in the model still rounds.
Graph widen_halves(const Graph& graph, const std::function<bool(const Node&)>& spared);

}  // namespace graft
