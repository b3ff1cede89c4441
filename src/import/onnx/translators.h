// The tables of translators, one for each file in ops/. Supporting an op is adding a row to one.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "import/onnx/call.h"

namespace graft::onnx {

class Expansion;

class Translator {
 public:
  /// `function` takes a `Call&`, and gives a `Value`, `Values`, an `Item` or `Items`. For an op
  /// with subgraphs, it takes an `Expansion&`.
  template <class Function>
  constexpr Translator(std::string_view op, Function function) : op(op) {
    if constexpr (std::is_invocable_v<Function, Expansion&>) {
      expand = function;
    } else if constexpr (std::is_same_v<std::invoke_result_t<Function, Call&>, Value>) {
      one_ = function;
    } else if constexpr (std::is_same_v<std::invoke_result_t<Function, Call&>, Item>) {
      item_ = function;
    } else if constexpr (std::is_same_v<std::invoke_result_t<Function, Call&>, Items>) {
      items_ = function;
    } else {
      many_ = function;
    }
  }

  Items operator()(Call& call) const;

  std::string_view op;
  Variables (*expand)(Expansion&) = nullptr;

 private:
  Value (*one_)(Call&) = nullptr;
  Values (*many_)(Call&) = nullptr;
  Item (*item_)(Call&) = nullptr;
  Items (*items_)(Call&) = nullptr;
};

using Translators = std::span<const Translator>;

Translators activation_ops();
Translators attention_ops();
Translators constant_ops();
Translators control_ops();
Translators gguf_ops();
Translators indexing_ops();
Translators linear_attention_ops();
Translators linear_ops();
Translators loss_ops();
Translators math_ops();
Translators microsoft_attention_ops();
Translators microsoft_ops();
Translators norm_ops();
Translators packing_ops();
Translators quantised_ops();
Translators random_ops();
Translators recurrent_ops();
Translators reduction_ops();
Translators resize_ops();
Translators sampling_ops();
Translators selection_ops();
Translators sequence_ops();
Translators shape_ops();
Translators signal_ops();
Translators slicing_ops();
Translators text_ops();
Translators window_ops();

std::vector<Translators> all_translators();
// Null if there is none.
const Translator* find_translator(std::string_view op);
/// A custom op stands in for one that graft lacks. Refuses one that has a built-in op's name.
const Translator* find_translator(const NodeProto& node);

}  // namespace graft::onnx
