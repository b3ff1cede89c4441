// Activations: composites that work element by element.
#pragma once

#include "ops/apply.h"

namespace graft {

Value relu(Value x);
/// NaN stays NaN. If `low` is above `high`, the result is `high`.
Value clamp(Value x, Value low, Value high);
Value sigmoid(Value x);
Value gelu(Value x, bool tanh_approximation);

}  // namespace graft
