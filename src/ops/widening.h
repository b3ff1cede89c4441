// Contractions whose sums are wider than their operands: halves into f32, and i16 into i32. The
// latter is the core of the quantised ops. A byte less its zero point fits in an i16, and
// processors multiply and add two of those in each lane.
#pragma once

#include "ops/contraction.h"

namespace graft {

namespace op {
/// Composites, with the attributes of `MatMul` and `Conv`.
extern const Op widening_matmul, widening_conv;
}  // namespace op

inline bool is_widening(const Node& node) {
  return node.is(op::widening_matmul) || node.is(op::widening_conv);
}
/// Null if it has none.
const Op* widening_form(const Op& op);

Value widening_matmul(Value a, Value b);
Value widening_conv(Value x, Value weights, const Conv& how);

}  // namespace graft
