// The ops that conform tests. A new case is a new row, and every device inherits it. An
// elementwise op on any floats needs none.
#pragma once

#include <string>
#include <vector>

#include "base/tensor.h"

namespace graft::conform {

/// An expression is one call or several, separated by "; ", as in the text form of a graph
/// (ir/text.h), but with each operand's type in place of its name. Only the spaces between
/// arguments follow a comma. Whatever no call reads is an output.
///
///     T              the type under test
///     s0, s1, ...    the sizes
///     _              the result of the call before
///     weight T[8]    the same at every launch, and never given hard values
///     positive T[8]  also `small`, `large` and `boxes`: see `Spread`
///     constant T[] 6
struct Row {
  std::string name;
  std::string expression;
  std::vector<DType> types;
  /// The first is the most telling. None may leave every output empty: that is never launched.
  std::vector<Ints> sizes = {{}};
};

const std::vector<Row>& op_table();

}  // namespace graft::conform
