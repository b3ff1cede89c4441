// Matrix multiplication and convolution.
#pragma once

#include "ops/apply.h"

namespace graft {

/// [..., M, K] by [..., K, N], with the leading axes broadcast.
struct MatMul {
  static const Op op;
};

/// Cross-correlation of [N, C, ...] with weights [O, C / groups, ...], over any number of axes.
struct Conv {
  static const Op op;
  Ints strides, dilations;
  Shape before, after;  ///< Padding with zeros.
  int64_t groups;
};

/// As in NumPy, an operand may also be a vector.
Value matmul(Value a, Value b);
Value conv(Value x, Value weights, const Conv& how);

}  // namespace graft
