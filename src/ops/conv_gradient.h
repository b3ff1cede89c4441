// The gradient of a convolution's weights. That of its input is a `ConvTranspose`.
#pragma once

#include "ops/contraction.h"

namespace graft {

/// For the input [N, C, ...] of such a convolution and the gradient [N, O, ...] of its result:
/// [O, C / groups, kernel...].
struct ConvWeightGradient : Conv {
  static const Op op;
  Ints kernel;
};

Value conv_weight_gradient(Value x, Value dy, const Conv& how, const Shape& weights);

}  // namespace graft
