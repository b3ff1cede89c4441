// The translation driver.
#include "import/onnx/translate.h"

#include <utility>

#include "base/error.h"
#include "import/onnx/translators.h"

namespace graft::onnx {

const Translator* find_translator(std::string_view op) {
  for (const Translators family :
       {math_ops(), activation_ops(), constant_ops(), shape_ops(), slicing_ops(), indexing_ops(),
        reduction_ops(), norm_ops(), linear_ops(), window_ops(), resize_ops(), attention_ops(),
        control_ops()})
    for (const Translator& translator : family)
      if (translator.op == op) return &translator;
  return nullptr;
}

Values Scope::translate(const GraphProto& proto, const Values& inputs) {
  if (inputs.size() != proto.inputs.size())
    throw bad_input("a graph takes {} inputs, but gets {}", proto.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) values_[proto.inputs[i].port.name] = inputs[i];
  for (const TensorProto& weight : proto.initializers)
    values_[weight.stored.name] = graph.constant(weight.tensor);

  const Origins outer_origins = graph.origins;
  for (const NodeProto& node : proto.nodes) translate(node);
  graph.origins = outer_origins;

  Values outputs;
  for (const ValueInfo& output : proto.outputs) outputs.push_back((*this)[output.port.name]);
  return outputs;
}

void Scope::translate(const NodeProto& node) try {
  graph.origins = {node.origin};
  Call call(node, *this);
  const Values results = (*find_translator(node.origin->op))(call);
  call.check_all_read();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) throw unsupported(sformat("its output {}, '{}',", i, node.outputs[i]));
    values_[node.outputs[i]] = results[i];
  }
} catch (const Error& error) {
  throw error.at(node.origin->str());
}

Value Scope::operator[](std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  GRAFT_ASSERT(outer_ != nullptr);
  return (*outer_)[name];
}

}  // namespace graft::onnx
