// Checks that the names in a graph connect, and puts its nodes in an order that can be translated.
#pragma once

#include "import/onnx/proto.h"

namespace graft::onnx {

/// Sorts the nodes, here and in subgraphs, and keeps the file's order where it is valid. Drops the
/// nodes, results and initializers that no output needs, and the inputs that have an initializer.
/// Refuses a name that is undefined or defined twice, and a cycle.
void arrange(GraphProto& graph);

}  // namespace graft::onnx
