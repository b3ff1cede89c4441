// Activations: composites that work element by element.
#pragma once

#include "ops/apply.h"

namespace graft {

namespace op {
extern const Op sigmoid;
}  // namespace op

Value relu(Value x);
/// NaN stays NaN. If `low` is above `high`, the result is `high`.
Value clamp(Value x, Value low, Value high);
Value sigmoid(Value x);
Value silu(Value x);
Value gelu(Value x, bool tanh_approximation);

/// log(1 + x), also where `x` is too small to change a 1.
Value log_one_plus(Value x);
/// exp(x) - 1, likewise.
Value exp_minus_one(Value x);

}  // namespace graft
