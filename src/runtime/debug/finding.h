// What `diff` has to say when something is wrong.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "runtime/debug/oracle.h"

namespace graft {

/// A small model that fails in the same way.
struct Reproducer {
  /// Nothing, if ONNX cannot express the graph.
  static std::optional<Reproducer> of(const Graph& graph, const Tensors& inputs,
                                      const Settings& settings);

  std::string onnx;
  std::map<std::string, Tensor> inputs;
  std::map<std::string, std::string> options;
};

struct Finding {
  Error error;
  std::optional<Reproducer> reproducer;
};

}  // namespace graft
