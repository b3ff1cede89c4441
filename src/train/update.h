// The end of a training step: from the summed gradients to the new state.
#pragma once

#include "train/optimizer.h"
#include "train/parallel/division.h"

namespace graft {

/// For each parameter, the sum of the squares of what this rank has of it. A null one has 0.
Value squares_of(const Division& division, Graph& graph, const Values& tensors);

/// `gradients` is by parameter, and `squares` are theirs. `rates` gives them in a type.
void update(const Division& division, const Values& gradients, Value squares,
            const std::function<Rates<Value>(DType)>& rates, Values& state);

}  // namespace graft
