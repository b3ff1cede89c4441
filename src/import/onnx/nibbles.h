// Initializers of int4 and uint4. The engine has no such type: they stay packed, two to a byte, and
// the graph unpacks them.
#pragma once

#include "import/onnx/proto.h"
#include "ir/graph.h"

namespace graft::onnx {

bool has_nibbles(const StoredTensor& stored);
/// The same data, as a list of bytes.
StoredTensor as_bytes(StoredTensor nibbles);
/// The numbers of a weight that was read `as_bytes`, as i8 or u8.
Value unpacked(Graph& graph, const TensorProto& weight);

}  // namespace graft::onnx
