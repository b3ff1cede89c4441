// Tensor parallelism. Where one matmul of weights feeds another, each rank computes some columns of
// the first, what lies between, and its term of the second, and one all-reduce ends it. What lies
// between may be an activation, a gate or whole heads of attention. An embedding is split by its
// channels.
#pragma once

#include "transform/parallel/split.h"

namespace graft {

/// How each input is best stored. `is_weight` is by input too.
Splits choose_splits(const Graph& graph, const std::vector<bool>& is_weight, int64_t parts);

/// One rank's graph, whose inputs are split so. It is right however they are.
Graph split_tensors(const Graph& graph, const std::vector<bool>& is_weight, const Splits& stored,
                    const Group& group);

}  // namespace graft
