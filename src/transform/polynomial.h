// Arithmetic multiplied out, so that a rule can ask what it computes, whatever its order.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace graft {

/// The coefficient of each product of variables. A key holds the power of each variable.
using Polynomial = std::map<Ints, double>;

/// Empty unless `value` is a few sums and products of the `variables` and of constant scalars.
/// Terms that cancel stay, with a coefficient of 0, as they would not cancel for an infinity.
std::optional<Polynomial> polynomial_of(Value value, const Values& variables);

/// Whether `value` is this polynomial, with the coefficients as exact as an f32 can make them.
bool computes(Value value, const Values& variables, const Polynomial& wanted);

/// The values that such arithmetic passes through, from `value` itself down, constants apart.
Values parts_of(Value value);

}  // namespace graft
