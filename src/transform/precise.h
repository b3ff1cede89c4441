// Computing exp, tanh and their like in f64, so that a result is rounded only once.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace graft {

/// A composite that holds such a function is decomposed.
Graph with_precise_functions(const Graph& graph, const std::function<bool(const Node&)>& is_wanted);

}  // namespace graft
