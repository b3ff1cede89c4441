// Writing a graph, or a region of one, as an ONNX model of opset 17. Layouts are not written.
#pragma once

#include <set>
#include <string>

#include "ir/region.h"

namespace graft {

/// A protobuf message holds less than 2 GiB. This leaves room for the nodes.
constexpr int64_t most_onnx_weight_bytes = int64_t{2000} << 20;

struct OnnxStyle {
  bool fixed_sizes = false;    ///< Whether every symbol stands for its hint.
  bool holds_weights = false;  ///< Whether weights are initializers, not inputs.
};

/// Why the region cannot be written; empty if it can.
std::string onnx_refusal(const Region& region, OnnxStyle style);

/// The model's inputs and outputs are the region's, in order. All of its names are made up.
std::string to_onnx(const Region& region, OnnxStyle style);

/// The symbols that the model needs and that no axis of its inputs shows. It is right only where
/// these equal their hints.
std::set<Size> symbols_fixed_in_onnx(const Region& region);

/// Inputs and outputs keep their names, and constants are initializers. A composite that ONNX lacks
/// is decomposed.
std::string to_onnx(const Graph& graph);

}  // namespace graft
