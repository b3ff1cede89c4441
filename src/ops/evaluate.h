// Computing nodes on the host, in plain loops: the oracle, and the constant folder.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// Fills the results of a primitive. Every tensor has its type's stored shape.
void evaluate(const Node& node, std::span<const int64_t> symbols, std::span<const Tensor> operands,
              std::span<const Tensor> results);

/// Gives the results of a primitive. Every tensor is plain, whatever its type's layout.
std::vector<Tensor> evaluate_plain(const Node& node, std::span<const int64_t> symbols,
                                   std::span<const Tensor> operands);

}  // namespace graft
