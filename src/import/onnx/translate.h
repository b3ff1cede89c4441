// Walks the nodes of an ONNX graph, and has each one's translator add to ours.
#pragma once

#include <string_view>
#include <unordered_map>

#include "import/onnx/proto.h"

namespace graft::onnx {

/// The values of one ONNX graph, by name. That of a subgraph also sees those around it.
class Scope {
 public:
  Scope(Graph& graph, int64_t opset, const Scope* outer = nullptr)
      : graph(graph), opset(opset), outer_(outer) {}

  /// Gives the outputs of `proto`, which must be arranged and have its tensors read.
  Values translate(const GraphProto& proto, const Values& inputs);
  Value operator[](std::string_view name) const;

  Graph& graph;
  const int64_t opset;

 private:
  void translate(const NodeProto& node);

  const Scope* outer_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace graft::onnx
