// Rough times, in seconds, for the sizes that the symbols were first seen with.
#pragma once

#include "graft/plugin.h"
#include "ir/graph.h"

namespace graft {

double at_hints(const Graph& graph, const Size& size);

/// Views are taken to be free, and all else but a contraction to be as fast as memory.
double seconds_for(const Node& node, const graft_speeds& speeds);

}  // namespace graft
