// Elementwise arithmetic, comparisons, logic and casts.
#include <cmath>
#include <numbers>

#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"

namespace graft::onnx {

Value floored_remainder(Value a, Value b) {
  const Value truncated = a % b;
  if (is_unsigned_integer(a.dtype())) return truncated;
  // One comparison only: on sizes, asking whether the remainder is 0 would leave a guard.
  const Value sign = select(less(b, 0), scalar_like(b, -1), 1);
  const Value result = select(less(truncated * sign, 0), truncated + b, truncated);
  return is_float(a.dtype()) ? select(equal(result, 0), sign * 0, result) : result;
}

namespace {

template <const Op& op>
Value unary(Call& c) {
  return elementwise(op, {c[0]});
}

/// Before opset 7, the second operand may be lined up with any axis of the first.
Value second_operand(Call& c) {
  if (c.opset() >= 7) return c[1];
  const int64_t spare = c[0].rank() - c[1].rank();
  const int64_t axis = c.integer("axis", spare);
  if (!c.flag("broadcast") || c[1].type().count() == 1) return c[1];
  if (axis < 0 || axis > spare)
    throw bad_input("{} does not fit in {} from axis {} on", c[1].type(), c[0].type(), axis);
  return unsqueeze(c[1], axes_between(c[1].rank(), c[0].rank() - axis));
}

template <const Op& op>
Value binary(Call& c) {
  return elementwise(op, {c[0], second_operand(c)});
}

template <const Op& op>
Value variadic(Call& c) {
  Value result;
  for (const Value x : c.inputs()) result = result ? elementwise(op, {result, x}) : x;
  return result;
}

Value convert(Call& c, DType dtype) {
  // These are about floats of 8 bits.
  c.ignore("saturate");
  c.ignore("round_mode");
  return cast(c[0], dtype);
}

Value power(Call& c) {
  const Value base = c[0];
  const Value exponent = second_operand(c);
  DType dtype = base.dtype();
  if (dtype != exponent.dtype())
    dtype = is_float(dtype)              ? widened(base).dtype()
            : is_float(exponent.dtype()) ? DType::f64
                                         : DType::i64;
  return cast(pow(cast(base, dtype), cast(exponent, dtype)), base.dtype());
}

Value sign(Call& c) {
  const Value x = c[0];
  return select(less(0, x), 1, select(less(x, 0), -1, x));
}

Value shift_bits(Call& c) {
  if (!c.has("direction")) throw bad_input("its attribute 'direction' is missing");
  return c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? c[0] << c[1] : c[0] >> c[1];
}

Value is_infinite(Call& c) {
  const Value x = c[0];
  check::floating(x.type());
  const auto detects = [&](std::string_view attribute, double infinity) {
    return equal(x, c.flag(attribute, true) ? infinity : NAN);
  };
  return detects("detect_positive", HUGE_VAL) | detects("detect_negative", -HUGE_VAL);
}

Value reinterpret(Call& c) {
  const DType dtype = dtype_of(c.integer("to"));
  // Booleans are bytes that hold 0 or 1.
  const auto as_bits = [](DType type) { return type == DType::boolean ? DType::u8 : type; };
  return cast(bitcast(cast(c[0], as_bits(c[0].dtype())), as_bits(dtype)), dtype);
}

Value tangent(Call& /*c*/, Value x) { return sin(x) / cos(x); }
Value other_leg(Value x) { return sqrt((1 - x) * (1 + x)); }
Value arc_sine(Call& /*c*/, Value x) { return atan2(x, other_leg(x)); }
Value arc_cosine(Call& /*c*/, Value x) { return atan2(other_leg(x), x); }

/// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
Value half_exp(Value x) {
  const Value root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

Value hyperbolic_cosine(Call& /*c*/, Value x) { return half_exp(x) + 0.25 / half_exp(x); }
Value hyperbolic_sine(Call& c, Value x) { return tanh(x) * hyperbolic_cosine(c, x); }

/// Past this, x * x + 1 rounds to x * x, and further on it overflows.
constexpr double large = 0x1p28;

Value area_sine(Call& /*c*/, Value x) {
  const Value a = abs(x);
  const Value magnitude = select(less(large, a), log(a) + std::numbers::ln2,
                                 log_one_plus(a + a * a / (1 + sqrt(a * a + 1))));
  return select(less(x, 0), -magnitude, magnitude);
}

Value area_cosine(Call& /*c*/, Value x) {
  return select(less(large, x), log(x) + std::numbers::ln2,
                log_one_plus(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Value area_tangent(Call& /*c*/, Value x) { return 0.5 * (log_one_plus(x) - log_one_plus(-x)); }

Value log1p(Call& /*c*/, Value x) { return log_one_plus(x); }
Value expm1(Call& /*c*/, Value x) { return exp_minus_one(x); }

Value clip(Call& c) {
  const Value x = c[0];
  const auto limit = [&](std::string_view attribute, size_t input, double none) {
    return c.has(input) ? c.scalar(input) : scalar_like(x, c.real(attribute, none));
  };
  return clamp(x, limit("min", 1, -HUGE_VAL), limit("max", 2, HUGE_VAL));
}

constexpr Translator table[] = {
    {"Abs", unary<op::abs>},
    {"Acos", in_floats<arc_cosine>},
    {"Acosh", in_floats<area_cosine>},
    {"Add", binary<op::add>},
    {"And", binary<op::bit_and>},
    {"Asin", in_floats<arc_sine>},
    {"Asinh", in_floats<area_sine>},
    {"Atan", [](Call& c) { return atan2(c[0], 1); }},
    {"Atanh", in_floats<area_tangent>},
    {"BitCast", reinterpret},
    {"BitShift", shift_bits},
    {"BitwiseAnd", binary<op::bit_and>},
    {"BitwiseNot", [](Call& c) { return ~c[0]; }},
    {"BitwiseOr", binary<op::bit_or>},
    {"BitwiseXor", binary<op::bit_xor>},
    {"Cast", [](Call& c) { return convert(c, dtype_of(c.integer("to"))); }},
    {"CastLike", [](Call& c) { return convert(c, c[1].dtype()); }},
    {"Ceil", unary<op::ceil>},
    {"Clip", clip},
    {"Cos", unary<op::cos>},
    {"Cosh", in_floats<hyperbolic_cosine>},
    {"Div", binary<op::div>},
    {"Equal", binary<op::equal>},
    {"Erf", unary<op::erf>},
    {"Exp", unary<op::exp>},
    {"Expm1", in_floats<expm1>},
    {"Floor", unary<op::floor>},
    {"Greater", [](Call& c) { return less(second_operand(c), c[0]); }},
    {"GreaterOrEqual", [](Call& c) { return less_equal(c[1], c[0]); }},
    {"IsInf", is_infinite},
    {"IsNaN", [](Call& c) { return is_nan(c[0]); }},
    {"Less", binary<op::less>},
    {"LessOrEqual", binary<op::less_equal>},
    {"Log", unary<op::log>},
    {"Log1p", in_floats<log1p>},
    {"Max", variadic<op::maximum>},
    {"Mean", [](Call& c) { return variadic<op::add>(c) / static_cast<double>(c.inputs().size()); }},
    {"Min", variadic<op::minimum>},
    {"Mod", [](Call& c) { return c.flag("fmod") ? c[0] % c[1] : floored_remainder(c[0], c[1]); }},
    {"Mul", binary<op::mul>},
    {"Neg", unary<op::neg>},
    {"Not", [](Call& c) { return ~c[0]; }},
    {"Or", binary<op::bit_or>},
    {"Pow", power},
    {"Reciprocal", [](Call& c) { return 1 / c[0]; }},
    {"Round", unary<op::round>},
    {"Sign", sign},
    {"Sin", unary<op::sin>},
    {"Sinh", in_floats<hyperbolic_sine>},
    {"Sqrt", unary<op::sqrt>},
    {"Sub", binary<op::sub>},
    {"Sum", variadic<op::add>},
    {"Tan", in_floats<tangent>},
    {"Tanh", unary<op::tanh>},
    {"Where", [](Call& c) { return select(c[0], c[1], c[2]); }},
    {"Xor", binary<op::bit_xor>},
};

}  // namespace

Translators math_ops() { return table; }

}  // namespace graft::onnx
