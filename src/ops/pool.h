// Pooling over the last axes of a tensor.
#pragma once

#include "ops/apply.h"

namespace graft {

struct Pool {
  Ints kernel, strides, dilations;
  Shape before, after;
  /// Whether a last window may overhang the padding, if it starts before the trailing padding.
  int64_t ceil;
};

/// Padding never wins.
Value max_pool(Value x, const Pool& how);
/// An overhang never counts toward the divisor. Padding does if `count_padding`.
Value average_pool(Value x, const Pool& how, bool count_padding);

}  // namespace graft
