// Scaled dot-product attention.
#pragma once

#include "ops/apply.h"

namespace graft {

/// softmax(select(keep, scale * q k', fill) + bias) v, for operands q [..., Q, D], k [..., K, D],
/// v [..., K, E], bias and keep. The leading axes broadcast, and the last two operands broadcast
/// to the scores, [..., Q, K]. Beside halves the bias may be f32, as a mask often has to be.
struct Attention {
  static const Op op;
  double scale;
  double fill;
  /// Whether a row of NaN weights, as when every key is masked, counts as zeros.
  int64_t zero_nan;
};

/// For the operands of an attention, its result and that result's gradient: the gradients of q, k
/// and v, whose leading axes must all be the same.
extern const Op attention_gradient;

Value attention(Value q, Value k, Value v, Value bias, Value keep, const Attention& how);

}  // namespace graft
