#include "ops/activation.h"

#include <cmath>
#include <numbers>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

struct Relu {
  static Type infer(Symbols& /*symbols*/, const Type& x) { return x; }
  static Value decompose(Value x) { return select(less(x, 0), 0, x); }
  static Value gradient(Value /*x*/, Value y, Value dy) { return select(less_equal(y, 0), 0, dy); }
};

struct Clamp {
  static Type infer(Symbols& symbols, const Type& x, const Type& low, const Type& high) {
    for (const Type& limit : {low, high}) {
      check::same_dtype(x, limit);
      check::stretches_to(symbols, limit, x.shape);
    }
    return x;
  }
  static Value decompose(Value x, Value low, Value high) {
    const Value raised = select(less(x, low), low, x);
    return select(less(high, raised), high, raised);
  }
};

struct OnFloats {
  static Type infer(Symbols& /*symbols*/, const Type& x) {
    check::floating(x);
    return x;
  }
};

struct Sigmoid {
  static constexpr auto infer = OnFloats::infer;
  static Value decompose(Value x) { return 1 / (1 + exp(-x)); }
  static Value gradient(Value /*x*/, Value y, Value dy) { return dy * y * (1 - y); }
};

struct Silu {
  static constexpr auto infer = OnFloats::infer;
  static Value decompose(Value x) { return x / (1 + exp(-x)); }
  static Value gradient(Value x, Value /*y*/, Value dy) {
    return dy * sigmoid(x) * (1 + x * (1 - sigmoid(x)));
  }
};

struct Gelu {
  int64_t approximate;

  static constexpr auto infer = OnFloats::infer;
  static constexpr double cubic = 0.044715,
                          steepness = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

  Value curve(Value x) const {
    return approximate != 0 ? tanh((x + x * x * x * cubic) * steepness)
                            : erf(x * (1 / std::numbers::sqrt2));
  }
  Value decompose(Value x) const {
    const Value bent = curve(x);
    return x * 0.5 * (1 + bent);
  }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    // Past this, the slope is 0 or 1, and a square might overflow.
    x = maximum(minimum(x, 40), -40);
    const Value bent = curve(x);
    const Value slope =
        approximate != 0 ? (1 - bent * bent) * (1 + x * x * (3 * cubic)) : exp(x * x * -0.5);
    return dy * 0.5 * (1 + bent + x * slope * steepness);
  }
};

const Op relu_op = define<Relu>("relu", Op::Kind::composite);
const Op clamp_op = define<Clamp>("clamp", Op::Kind::composite);
const Op silu_op = define<Silu>("silu", Op::Kind::composite);
const Op gelu_op = define<Gelu>("gelu", Op::Kind::composite, "approximate");

}  // namespace

const Op op::sigmoid = define<Sigmoid>("sigmoid", Op::Kind::composite);

Value relu(Value x) { return apply_op(relu_op, {x}); }
Value clamp(Value x, Value low, Value high) { return elementwise(clamp_op, {x, low, high}); }
Value sigmoid(Value x) { return apply_op(op::sigmoid, {x}); }
Value silu(Value x) { return apply_op(silu_op, {x}); }
Value gelu(Value x, bool tanh_approximation) {
  return apply_op(gelu_op, {x}, {int64_t{tanh_approximation ? 1 : 0}});
}

// Both cancel the rounding error of 1 + x by dividing by what was really added.
Value log_one_plus(Value x) {
  const Value sum = 1 + x;
  return select(equal(sum, 1) | equal(x, HUGE_VAL), x, log(sum) * (x / (sum - 1)));
}

Value exp_minus_one(Value x) {
  const Value e = exp(x);
  return select(less(abs(x), 1), select(equal(e, 1), x, (e - 1) * (x / log(e))), e - 1);
}

}  // namespace graft
