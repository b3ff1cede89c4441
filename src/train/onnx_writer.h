// Writing an ONNX model back, with other weights. Its nodes stay as their exporter wrote them.
#pragma once

#include "import/onnx/proto.h"

namespace graft {

/// `file` has the bytes that the graph was first decoded from, and `replaced` are by initializer.
/// Batch norm and dropout are left in their modes for inference. Weights of over 2000 MiB go into
/// `path`.data.
void rewrite_onnx(const std::string& path, std::string_view file, const onnx::GraphProto& graph,
                  const std::map<size_t, Tensor>& replaced);

/// A model without inputs: a linear layer from the value `name`, of this type, to the output
/// "head". It reads the first of a sequence, and the mean of an image.
std::string head_model(const std::string& name, const Type& type, int64_t outputs, uint64_t seed);

}  // namespace graft
