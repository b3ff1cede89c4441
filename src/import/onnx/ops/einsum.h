// Einstein summation, as transposes, sums and matrix products.
#pragma once

#include <string>

#include "ir/graph.h"

namespace graft::onnx {

/// As in NumPy. The operands are contracted from left to right.
Value einsum(std::string equation, const Values& operands);

}  // namespace graft::onnx
