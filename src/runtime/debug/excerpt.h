// Small graphs that are cut from a larger one, and changed so that a reference can judge by them.
#pragma once

#include <functional>
#include <span>

#include "ir/graph.h"

namespace graft {

/// What lies between the `cuts` and the `outputs`, in row-major layout and with fixed sizes. Each
/// cut becomes an input, unless `constant` gives elements for its position.
Graph excerpt(const Values& cuts, const Values& outputs, std::span<const int64_t> symbols,
              const std::function<const Tensor*(size_t)>& constant = {});

/// Halves are computed and given out in f32. A cast that the engine has added rounds, but cannot
/// overflow.
Graph widened(const Graph& graph);

/// Only primitives are left. Each that rounds is scaled by its own element of one more input.
Graph with_noise(const Graph& graph);

/// With every value that is no leaf as an output, in order.
Graph with_all_outputs(const Graph& graph);

}  // namespace graft
