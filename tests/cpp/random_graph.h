// Seeded random graphs.
#pragma once

#include "ir/graph.h"

namespace graft::test {

/// Its results are well conditioned on `seeded_tensor`s, whose symbols are at most 40: comparisons
/// see only exact values, and nothing grows large.
Graph random_graph(uint32_t seed);

}  // namespace graft::test
