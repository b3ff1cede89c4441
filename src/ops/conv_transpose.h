// The transpose of a convolution.
#pragma once

#include "ops/apply.h"

namespace graft {

/// Each pixel of [N, C, ...] adds its weights, [C, O / groups, ...], to a window of the result.
struct ConvTranspose {
  static const Op op;
  Ints strides, dilations;
  Shape before, after;  ///< How much is cut off each end. A negative `after` adds zeros.
  int64_t groups;
};

Value conv_transpose(Value x, Value weights, const ConvTranspose& how);

}  // namespace graft
