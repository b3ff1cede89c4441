#include "import/onnx/translators.h"

#include "ops/custom.h"

namespace graft::onnx {
namespace {

Values apply_registered(Call& c) {
  const std::shared_ptr<const Custom> op = find_custom(c.op());
  std::vector<double> settings;
  for (const Custom::Setting& each : op->settings)
    settings.push_back(c.any_number(each.name, each.fallback));
  return apply_custom(*op, c.inputs(), settings);
}

constexpr Translator custom_translator = {"", apply_registered};

}  // namespace

std::vector<Translators> all_translators() {
  return {activation_ops(),
          attention_ops(),
          constant_ops(),
          control_ops(),
          gguf_ops(),
          indexing_ops(),
          linear_attention_ops(),
          linear_ops(),
          loss_ops(),
          math_ops(),
          microsoft_attention_ops(),
          microsoft_ops(),
          norm_ops(),
          packing_ops(),
          quantised_ops(),
          random_ops(),
          recurrent_ops(),
          reduction_ops(),
          resize_ops(),
          sampling_ops(),
          selection_ops(),
          sequence_ops(),
          shape_ops(),
          signal_ops(),
          slicing_ops(),
          text_ops(),
          window_ops()};
}

const Translator* find_translator(std::string_view op) {
  for (const Translators family : all_translators())
    for (const Translator& translator : family)
      if (translator.op == op) return &translator;
  return nullptr;
}

const Translator* find_translator(const NodeProto& node) {
  const std::string& op = node.origin->op;
  const Translator* own = node.translator != nullptr ? node.translator : find_translator(op);
  const std::shared_ptr<const Custom> custom = find_custom(op);
  if (own == nullptr) return custom ? &custom_translator : nullptr;
  // One that only matches without a domain was written for some other op.
  if (custom && custom->texts.name == op)
    throw bad_input("the custom op '{}' has the name of a built-in op, which it cannot replace", op)
        .remedy("register it in a domain of your own")
        .at(node.origin->str());
  return own;
}

Items Translator::operator()(Call& call) const {
  if (one_ != nullptr) return {one_(call)};
  if (item_ != nullptr) return {item_(call)};
  if (items_ != nullptr) return items_(call);
  const Values results = many_(call);
  return {results.begin(), results.end()};
}

}  // namespace graft::onnx
