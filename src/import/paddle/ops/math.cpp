// Elementwise arithmetic, comparisons and logic, and products of matrices.
#include <cmath>
#include <numbers>

#include "import/onnx/ops/einsum.h"
#include "import/paddle/ops/common.h"
#include "ops/contraction.h"
#include "ops/marks.h"
#include "ops/reduce.h"

namespace graft::paddle {
namespace {

/// The old ops may line the shorter operand up with any axis of the other.
Values operands_of(Call& c) {
  Values both = {c[0], c[1]};
  const int64_t axis = c.integer("axis", -1);
  const int rank = std::max(both[0].rank(), both[1].rank());
  for (Value& x : both)
    if (axis >= 0 && x.rank() < rank) x = unsqueeze(x, axes_between(x.rank(), rank - axis));
  const DType dtype =
      is_float(c[1].dtype()) && !is_float(c[0].dtype()) ? c[1].dtype() : c[0].dtype();
  return {cast(both[0], dtype), cast(both[1], dtype)};
}

template <Name op>
Value both(Call& c) {
  return as_onnx(c, op.letters, operands_of(c));
}

template <const Op& op>
Value logical(Call& c) {
  return binary(op, cast(c[0], DType::boolean), cast(c[1], DType::boolean));
}

Value truncated(Value x) { return is_float(x.dtype()) ? select(less(x, 0), ceil(x), floor(x)) : x; }

Value floored_quotient(Call& c) {
  const Values x = operands_of(c);
  const Value quotient = (x[0] - onnx::floored_remainder(x[0], x[1])) / x[1];
  return is_float(quotient.dtype()) ? round(quotient) : quotient;
}

/// Ties go to the even number since the op has had this attribute, and before that away from zero.
Value rounded(Call& c, Value x) {
  if (!c.has("decimals")) return truncated(x + select(less(x, 0), scalar_like(x, -0.5), 0.5));
  const double unit = std::pow(10, c.real("decimals"));
  return unit == 1 ? round(x) : round(x * unit) / unit;
}

Value scaled(Call& c) {
  Value x = widened(c[0]);
  const Value factor = scalar_at(c, 1, x);
  const double bias = c.real("bias", 0);
  const bool is_after = c.flag("bias_after_scale", true);
  if (bias != 0 && !is_after) x = x + bias;
  if (known_scalar(factor) != 1) x = x * factor;
  return cast(bias != 0 && is_after ? x + bias : x, c[0].dtype());
}

Value power(Call& c) {
  const Value exponent = c.has(1) ? c.scalar(1) : scalar(c.graph(), DType::f64, c.real("y"));
  return pow(c[0], cast(exponent, c[0].dtype()));
}

Value product(Call& c) {
  const auto factor = [&](size_t input, std::string_view turned) {
    return c.flag(turned) && c[input].rank() > 1 ? swap_axes(c[input], -1, -2) : c[input];
  };
  const Value y = matmul(factor(0, "transpose_x"), factor(1, "transpose_y"));
  return c.real("alpha", 1) == 1 ? y : y * c.real("alpha");
}

/// Of operands that are made matrices first.
Value flat_product(Call& c) {
  const Value a = c[0], b = c[1];
  const int rows = normal_axis(c.integer("x_num_col_dims", 1), a.rank());
  const int depth = normal_axis(c.integer("y_num_col_dims", 1), b.rank());
  const Size inner = graft::product(dims(b, 0, depth));
  const Shape columns = dims(b, depth, b.rank());
  return reshape(matmul(reshape(a, joined(dims(a, 0, rows), {inner})),
                        reshape(b, {inner, graft::product(columns)})),
                 joined(dims(a, 0, rows), columns));
}

Value detached(Call& c) { return c.lesson() != nullptr ? stop_gradient(c[0]) : c[0]; }

// clang-format off
constexpr Row table[] = {
    {"abs",        like<"Abs">},    {"sign",  like<"Sign">},  {"reciprocal", like<"Reciprocal">},
    {"sqrt",       like<"Sqrt">},   {"erf",   like<"Erf">},   {"exp",        like<"Exp">},
    {"expm1",      like<"Expm1">},  {"log",   like<"Log">},   {"log1p",      like<"Log1p">},
    {"sin",        like<"Sin">},    {"cos",   like<"Cos">},   {"tan",        like<"Tan">},
    {"asin",       like<"Asin">},   {"acos",  like<"Acos">},  {"atan",       like<"Atan">},
    {"sinh",       like<"Sinh">},   {"cosh",  like<"Cosh">},  {"tanh",       like<"Tanh">},
    {"asinh",      like<"Asinh">},  {"acosh", like<"Acosh">}, {"atanh",      like<"Atanh">},
    {"floor",      like<"Floor">},  {"ceil",  like<"Ceil">},  {"round",      in_floats<rounded>},
    {"trunc",      [](Call& c) { return truncated(c[0]); }},
    {"square",     [](Call& c) { return c[0] * c[0]; }},
    {"rsqrt",      [](Call& c) { return 1 / sqrt(c[0]); }},
    {"log2",       [](Call& c) { return log(c[0]) * std::numbers::log2e; }},
    {"log10",      [](Call& c) { return log(c[0]) * std::numbers::log10e; }},
    {"isnan",      like<"IsNaN">, "isnan_v2: X"},
    {"isinf",      like<"IsInf">, "isinf_v2: X"},
    {"isfinite",   [](Call& c) { return less(abs(c[0]), HUGE_VAL); }, "isfinite_v2: X"},
    {"cast",       [](Call& c) { return cast(c[0], result_type(c, c[0].dtype())); },
                   "X dtype=out_dtype"},
    {"scale",      scaled, "X ScaleTensor|scale"},
    {"increment",  [](Call& c) { return c[0] + c.real("value"); }, "X value=step"},
    {"pow",        power,  "X FactorTensor|factor"},
    {"clip",       [](Call& c) { return clamp(c[0], scalar_at(c, 1, c[0]), scalar_at(c, 2, c[0])); },
                   "X Min|min Max|max"},
    {"share_data", detached},

    {"add",             both<"Add">, "elementwise_add: X Y"},
    {"subtract",        both<"Sub">, "elementwise_sub: X Y"},
    {"multiply",        both<"Mul">, "elementwise_mul: X Y"},
    {"divide",          both<"Div">, "elementwise_div: X Y"},
    {"maximum",         both<"Max">, "elementwise_max: X Y"},
    {"minimum",         both<"Min">, "elementwise_min: X Y"},
    {"remainder",       both<"Mod">, "elementwise_mod: X Y"},
    {"elementwise_pow", both<"Pow">, "X Y"},
    {"floor_divide",    floored_quotient, "elementwise_floordiv: X Y"},
    {"lerp",            [](Call& c) { return c[0] + c[2] * (c[1] - c[0]); }, "X Y Weight"},
    {"atan2",           [](Call& c) { return atan2(c[0], c[1]); }, "X1 X2"},
    {"add_n",           [](Call& c) { return as_onnx(c, "Sum", list_at(c, 0)); }, "sum: X[]"},

    {"equal",         both<"Equal">,          "X Y"},
    {"not_equal",     [](Call& c) { return ~both<"Equal">(c); }, "X Y"},
    {"less_than",     both<"Less">,           "X Y"},
    {"less_equal",    both<"LessOrEqual">,    "X Y"},
    {"greater_than",  both<"Greater">,        "X Y"},
    {"greater_equal", both<"GreaterOrEqual">, "X Y"},
    {"logical_and",   logical<op::bit_and>,   "X Y"},
    {"logical_or",    logical<op::bit_or>,    "X Y"},
    {"logical_xor",   logical<op::bit_xor>,   "X Y"},
    {"logical_not",   [](Call& c) { return ~cast(c[0], DType::boolean); }},
    {"bitwise_and",   both<"BitwiseAnd">,     "X Y"},
    {"bitwise_or",    both<"BitwiseOr">,      "X Y"},
    {"bitwise_xor",   both<"BitwiseXor">,     "X Y"},
    {"bitwise_not",   like<"BitwiseNot">},
    {"where",         like<"Where">,          "Condition X Y"},
    {"masked_fill",   [](Call& c) { return select(c[1], cast(c[2], c[0].dtype()), c[0]); }},

    {"matmul", product,      "matmul_v2: X Y transpose_x=trans_x transpose_y=trans_y"},
    {"",       product,      "matmul: X Y transpose_x=transpose_X transpose_y=transpose_Y"},
    {"",       flat_product, "mul: X Y"},
    {"bmm",    product,      "X Y"},
    {"mv",     product,      "X Vec"},
    {"dot",    [](Call& c) { return squeeze(sum(c[0] * c[1], {-1}), {-1}); }, "X Y"},
    {"addmm",  [](Call& c) { return matmul(c[1], c[2]) * c.real("alpha") + c[0] * c.real("beta"); },
               "Input X Y alpha=Alpha beta=Beta"},
    {"einsum", [](Call& c) { return onnx::einsum(c.text("equation"), list_at(c, 0)); },
               "Operands[]"},
};
// clang-format on

}  // namespace

Rows math_ops() { return table; }

}  // namespace graft::paddle
