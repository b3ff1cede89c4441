// How each op is spelled in ONNX.
#pragma once

#include "export/onnx_sizes.h"
#include "ir/graph.h"

namespace graft::exporting {

/// Adds ONNX nodes that compute the same, and gives the result's name. Throws if there are none.
/// That is the `wish`, if one node of the same meaning does it.
Name write_node(const Node& node, const Names& operands, Message& out, Sizes& sizes,
                const Name& wish = {});

}  // namespace graft::exporting
