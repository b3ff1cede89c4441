// Telling an ONNX model's parameters from the constants that it holds beside them.
#pragma once

#include <optional>

#include "import/onnx/proto.h"
#include "train/network.h"

namespace graft {

/// Makes initializers of large Constant nodes, and of the copies that an exporter merged because
/// they had all started as ones or zeros.
void gather_weights(onnx::GraphProto& graph);

/// By initializer. One that could not be trained has none.
std::vector<std::optional<WeightRole>> weight_roles(const onnx::GraphProto& graph);

/// Whether it looks as if the exporter had folded batch norm into the convolutions.
bool has_folded_batch_norm(const onnx::GraphProto& graph);

}  // namespace graft
