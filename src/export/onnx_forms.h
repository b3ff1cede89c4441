// How each op is spelled in ONNX.
#pragma once

#include "export/onnx_sizes.h"
#include "ir/graph.h"

namespace graft::exporting {

/// Adds ONNX nodes that compute the same, and gives the result's name. Throws if there are none.
Name write_node(const Node& node, const Names& operands, Message& out, Sizes& sizes);

}  // namespace graft::exporting
