// Finds activations: a polynomial in x and in one curve, whose argument is a polynomial in x.
#include <numbers>

#include "ops/activation.h"
#include "transform/polynomial.h"
#include "transform/raise.h"

namespace graft {
namespace {

using pattern::Match;
using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

struct Formula {
  const Op& curve;
  Polynomial argument;  ///< In x.
  Polynomial result;    ///< In x and the curve.
};

/// The x, in the new graph, of which the root is this formula.
Value argument_of(const Match& m, const Formula& formula) {
  for (const Value curve : parts_of(m.root())) {
    if (!curve->is(formula.curve) || m.pass().uses(curve) > 1) continue;
    for (const Value x : parts_of(curve->operands[0]))
      if (computes(curve->operands[0], {x}, formula.argument) &&
          computes(m.root(), {x, curve}, formula.result)) {
        merge_origins(m.pass()[x].graph().origins, curve->origins);
        return m.pass()[x];
      }
  }
  return {};
}

template <bool approximate>
Value raise_gelu(const Match& m) {
  static const Polynomial gate = {{{1, 0}, 0.5}, {{1, 1}, 0.5}};
  constexpr double slope = sqrt2 * inv_sqrtpi;
  static const Formula formula =
      approximate ? Formula{op::tanh, {{{1}, slope}, {{3}, slope * 0.044715}}, gate}
                  : Formula{op::erf, {{{1}, 1 / sqrt2}}, gate};
  const Value x = argument_of(m, formula);
  return x ? gelu(x, approximate) : x;
}

Value raise_silu(const Match& m) {
  static const Formula formula{op::sigmoid, {{{1}, 1}}, {{{1, 1}, 1}}};
  const Value x = argument_of(m, formula);
  return x ? silu(x) : x;
}

}  // namespace

Rules activation_rules() {
  using namespace pattern;
  const Pattern one_plus_exp = once(1 + once({op::exp, {-x}}));
  return {
      {"gelu", x, raise_gelu<false>},
      {"gelu-by-tanh", x, raise_gelu<true>},
      {"silu", x, raise_silu},
      {"silu-by-exp", x / one_plus_exp, +[](const Match& m) { return silu(m[x]); }},
      {"sigmoid", 1 / one_plus_exp, +[](const Match& m) { return sigmoid(m[x]); }},
  };
}

}  // namespace graft
