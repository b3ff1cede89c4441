// The text form of a graph, for people and for tests. It is not a stored format.
//
//     symbol s0 = 2
//     %0 = input(name="x") : f32[s0,8]
//     %1 = constant(value=f32[] 0.5) : f32[]
//     %2 = mul(%0, %1) : f32[s0,8]  # Mul 'halve'
//     output "y" = %2
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace graft {

/// The elements of a large constant are left out, as "...", and cannot be read back.
std::string to_text(const Graph& graph);

/// Values may have any name, and the type may be left off all but leaves. Verifies the result.
Graph from_text(std::string_view text);

}  // namespace graft
