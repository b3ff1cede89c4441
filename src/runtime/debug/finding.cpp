#include "runtime/debug/finding.h"

#include "base/error.h"
#include "export/onnx.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft {

std::optional<Reproducer> Reproducer::of(const Graph& graph, const Tensors& inputs,
                                         const Settings& settings) try {
  // An array file cannot hold bf16.
  Rebuild pass(graph);
  const Graph storable = pass.run([&](const Node& node) -> Values {
    if (!node.is(leaf::input) || node.type().dtype != DType::bf16) return pass.copy(node);
    return {
        cast(pass.graph().input(leaf_name(node), {DType::f32, node.type().shape}), DType::bf16)};
  });
  Reproducer made{to_onnx(storable)};
  for (size_t i = 0; i < inputs.size(); ++i) made.inputs[leaf_name(graph.inputs()[i])] = inputs[i];
  made.options = {{"device", settings.device},
                  {"precision", settings.precision},
                  {"provider", settings.provider},
                  {"overflow", settings.overflow}};
  for (const std::string& name : settings.plugin_options())
    made.options[name] = settings.chosen().at(name);
  return made;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace graft
