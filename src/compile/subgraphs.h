// Cutting a graph into the pieces that `graph` providers get.
#pragma once

#include "compile/place.h"

namespace graft {

/// The nodes that are computed, in an order in which each comes after its operands. A piece is all
/// of a `graph` provider's nodes that can run at that point, or else one node.
std::vector<std::vector<const Node*>> cut_into_pieces(const Placed& placed);

}  // namespace graft
