#include "transform/polynomial.h"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.h"

namespace graft {
namespace {

/// Enough for c * (x + d * x * x * x), and little enough to try on every node.
constexpr int deepest = 5;
constexpr double tolerance = 1e-6;

bool is_arithmetic(Value value) {
  return std::ranges::count(std::array{&op::add, &op::sub, &op::neg, &op::mul, &op::div, &op::pow},
                            value->op) > 0;
}

Polynomial plus(Polynomial a, const Polynomial& b, double factor) {
  for (const auto& [powers, coefficient] : b) a[powers] += factor * coefficient;
  return a;
}

Polynomial times(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [left, x] : a)
    for (const auto& [right, y] : b) {
      Ints powers = left;
      for (size_t i = 0; i < powers.size(); ++i) powers[i] += right[i];
      result[powers] += x * y;
    }
  return result;
}

std::optional<Polynomial> expanded(Value value, const Values& variables, int depth) {
  Ints powers(variables.size(), 0);
  if (const auto found = std::ranges::find(variables, value); found != variables.end()) {
    powers[found - variables.begin()] = 1;
    return Polynomial{{powers, 1}};
  }
  if (const std::optional<double> number = known_scalar(value))
    return Polynomial{{powers, *number}};
  if (depth == deepest || !is_arithmetic(value)) return std::nullopt;

  const std::optional<Polynomial> a = expanded(value->operands[0], variables, depth + 1);
  if (!a) return std::nullopt;
  if (value->is(op::neg)) return plus({}, *a, -1);
  const std::optional<double> number = known_scalar(value->operands[1]);
  if (value->is(op::div)) return number ? std::optional(plus({}, *a, 1 / *number)) : std::nullopt;
  if (value->is(op::pow)) {
    if (number == 2) return times(*a, *a);
    return number == 3 ? std::optional(times(times(*a, *a), *a)) : std::nullopt;
  }
  const std::optional<Polynomial> b = expanded(value->operands[1], variables, depth + 1);
  if (!b) return std::nullopt;
  return value->is(op::mul) ? times(*a, *b) : plus(*a, *b, value->is(op::add) ? 1 : -1);
}

}  // namespace

std::optional<Polynomial> polynomial_of(Value value, const Values& variables) {
  return is_float(value.dtype()) ? expanded(value, variables, 0) : std::nullopt;
}

bool computes(Value value, const Values& variables, const Polynomial& wanted) {
  const std::optional<Polynomial> found = polynomial_of(value, variables);
  const double slack = value.dtype() == DType::f64 ? tolerance * 1e-9 : tolerance;
  return found && std::ranges::equal(*found, wanted, [&](const auto& a, const auto& b) {
           return a.first == b.first && std::abs(a.second - b.second) <= slack * std::abs(b.second);
         });
}

Values parts_of(Value value) {
  Values parts = {value};
  size_t next = 0;
  for (int depth = 0; depth < deepest; ++depth)
    for (const size_t end = parts.size(); next < end; ++next) {
      if (!is_arithmetic(parts[next])) continue;
      for (const Value operand : parts[next]->operands)
        if (!known_scalar(operand) && std::ranges::count(parts, operand) == 0)
          parts.push_back(operand);
    }
  return parts;
}

}  // namespace graft
