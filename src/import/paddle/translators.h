// The table of Paddle's ops, in a part for each file in ops/. Supporting an op is adding a row.
#pragma once

#include "import/onnx/translators.h"

namespace graft::paddle {

/// A translator sees an op as Paddle 3 spells it, with its operands by position. `old` says how a
/// .pdmodel file spells it, as in "reduce_max: X dim keepdim=keep_dim -> Out":
///
///     reduce_max:       its name there, unless that is the same
///     X dim             the operands: each an input, or an attribute that becomes one
///     Shape|shape       the first of these that it has
///     X[] and X...      a list, and as many operands as the input has
///     keepdim=keep_dim  an attribute's new name and its old one
///     -> Out            the results, unless there is just this one
struct Row {
  /// An op that Paddle 3 does not have is named "".
  template <class Function>
  constexpr Row(std::string_view op, Function function, std::string_view old = "X")
      : translator(op, function), old(old) {}

  std::string_view old_name() const;
  std::string_view old_signature() const;

  onnx::Translator translator;
  std::string_view old;
};

using Rows = std::span<const Row>;

Rows activation_ops();
Rows creation_ops();
Rows detection_ops();
Rows indexing_ops();
Rows layer_ops();
Rows list_ops();
Rows math_ops();
Rows reduction_ops();
Rows shape_ops();
Rows suppression_ops();
Rows window_ops();

std::vector<Rows> all_rows();
// Null if there is none.
const Row* find_row(std::string_view op);
const Row* find_old_row(std::string_view op);

}  // namespace graft::paddle
