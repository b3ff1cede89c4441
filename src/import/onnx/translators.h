// The tables of translators, one for each file in ops/. Supporting an op is adding a row to one.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>

#include "import/onnx/call.h"

namespace graft::onnx {

class Translator {
 public:
  /// `function` takes a `Call&`, and gives a `Value` or `Values`.
  template <class Function>
  constexpr Translator(std::string_view op, Function function, int64_t since = 1)
      : op(op), since(since) {
    if constexpr (std::is_same_v<std::invoke_result_t<Function, Call&>, Value>) {
      one_ = function;
    } else {
      many_ = function;
    }
  }

  Values operator()(Call& call) const { return one_ != nullptr ? Values{one_(call)} : many_(call); }

  std::string_view op;
  /// Given where the same node meant something else in older opsets.
  int64_t since;

 private:
  Value (*one_)(Call&) = nullptr;
  Values (*many_)(Call&) = nullptr;
};

using Translators = std::span<const Translator>;

Translators activation_ops();
Translators attention_ops();
Translators constant_ops();
Translators control_ops();
Translators indexing_ops();
Translators linear_ops();
Translators math_ops();
Translators norm_ops();
Translators reduction_ops();
Translators resize_ops();
Translators shape_ops();
Translators slicing_ops();
Translators window_ops();

/// Null if there is none.
const Translator* find_translator(std::string_view op);

}  // namespace graft::onnx
