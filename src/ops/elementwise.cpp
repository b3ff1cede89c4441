// One row for each elementwise primitive: its meaning on reals and on integers, as a reference and
// as kernel code, on symbolic sizes if shapes are computed with it, and its gradient unless that is
// 0.
#include "ops/elementwise.h"

#include <cmath>
#include <numbers>

#include "ops/pointwise.h"

namespace graft {
namespace {

using Signature = Pointwise::Signature;

Wide wrapping_product(Wide a, Wide b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Wide whole_power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Wide result = 1;
  for (Wide left = exponent < 0 ? -exponent : exponent; left > 0; left /= 2) {
    if (left % 2 == 1) result = wrapping_product(result, base);
    base = wrapping_product(base, base);
  }
  return result;
}

bool shifts_all_out(Wide amount) { return amount < 0 || amount >= 64; }

Size truncated_quotient(Symbols& symbols, const Size& a, const Size& b) {
  if (symbols.equal(b, 0)) return 0;
  const int64_t sign_a = symbols.less_equal(0, a) ? 1 : -1;
  const int64_t sign_b = symbols.less_equal(0, b) ? 1 : -1;
  return floor_div(a * sign_a, b * sign_b) * sign_a * sign_b;
}

Pointwise approximate(Pointwise row) { return row.is_approximate = true, row; }

/// Equal operands share it.
Value winners_share(Value wins, Value ties, Value dy) {
  return select(ties, dy * 0.5, select(wins, dy, 0));
}

}  // namespace

// clang-format off
#define REAL(formula) \
  [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) -> double { return formula; }
#define WHOLE(formula) \
  [](Wide a, [[maybe_unused]] Wide b, [[maybe_unused]] Wide c) -> Wide { return formula; }
#define SIZES(formula) \
  []([[maybe_unused]] Symbols& symbols, std::span<const Size> x) -> Size { return formula; }
// Its names are those of the graph's builders, which the ops below would hide.
#define GRADIENT(...) [](const Attrs&, std::span<const Value> all) -> Values { \
  using graft::cast, graft::exp, graft::log, graft::sin, graft::cos, graft::pow, graft::equal, graft::less, graft::select; \
  [[maybe_unused]] const Value a = all[0], b = all[1], y = all.end()[-2], dy = all.back(); \
  return {__VA_ARGS__}; }
#define BOTH(formula, code) {REAL(formula), code}, {WHOLE(formula), code}

namespace op {

const Op copy = define_pointwise("copy", {Signature::unary, BOTH(a, "$a")},
    GRADIENT(dy));
// The emitter writes conversions itself, as they depend on two types.
const Op cast = define_pointwise("cast", {Signature::conversion, BOTH(a, ""), SIZES(x[0])},
    GRADIENT(cast(dy, a.dtype())));
const Op bitcast = detail::on_bits(define_pointwise("bitcast", {Signature::conversion, BOTH(a, "")}));

const Op neg = define_pointwise("neg", {Signature::unary,
    {REAL(-a), "-$a"},
    {WHOLE(-a), "gk_wrap($T, 0, -, $a)"},
    SIZES(-x[0])},
    GRADIENT(-dy));
const Op abs = define_pointwise("abs", {Signature::unary,
    {REAL(std::abs(a)), "gk_abs_$T($a)"},
    {WHOLE(a < 0 ? -a : a), "gk_select(gk_mask($a < 0), gk_wrap($T, 0, -, $a), $a)"},
    SIZES(symbols.max(x[0], -x[0]))},
    GRADIENT(select(less(a, 0), -dy, select(less(0, a), dy, 0))));
const Op sqrt = define_pointwise("sqrt", {Signature::unary, {REAL(std::sqrt(a)), "gk_sqrt_$T($a)"}},
    GRADIENT(dy * 0.5 / y));
const Op exp = define_pointwise("exp", approximate({Signature::unary, {REAL(std::exp(a)), "gk_exp_$T($a)"}}),
    GRADIENT(dy * y));
const Op erf = define_pointwise("erf", approximate({Signature::unary, {REAL(std::erf(a)), "gk_erf_$T($a)"}}),
    GRADIENT(dy * exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi)));
const Op tanh = define_pointwise("tanh", approximate({Signature::unary, {REAL(std::tanh(a)), "gk_tanh_$T($a)"}}),
    GRADIENT(dy * (1 - y * y)));
const Op log = define_pointwise("log", approximate({Signature::unary, {REAL(std::log(a)), "gk_log_$T($a)"}}),
    GRADIENT(dy / a));
const Op sin = define_pointwise("sin", approximate({Signature::unary, {REAL(std::sin(a)), "gk_sin_$T($a)"}}),
    GRADIENT(dy * cos(a)));
const Op cos = define_pointwise("cos", approximate({Signature::unary, {REAL(std::cos(a)), "gk_cos_$T($a)"}}),
    GRADIENT(-dy * sin(a)));
const Op floor = define_pointwise("floor", {Signature::unary, {REAL(std::floor(a)), "gk_floor_$T($a)"}});
const Op ceil = define_pointwise("ceil", {Signature::unary, {REAL(std::ceil(a)), "-gk_floor_$T(-$a)"}});
// Halves go to the even neighbour.
const Op round = define_pointwise("round", {Signature::unary,
    {REAL(std::nearbyint(a)), "gk_round_$T($a)"}});

const Op add = define_pointwise("add", {Signature::binary,
    {REAL(a + b), "$a + $b"},
    {WHOLE(a + b), "gk_wrap($T, $a, +, $b)"},
    SIZES(x[0] + x[1])},
    GRADIENT(dy, dy));
const Op sub = define_pointwise("sub", {Signature::binary,
    {REAL(a - b), "$a - $b"},
    {WHOLE(a - b), "gk_wrap($T, $a, -, $b)"},
    SIZES(x[0] - x[1])},
    GRADIENT(dy, -dy));
const Op mul = define_pointwise("mul", {Signature::binary,
    {REAL(a * b), "$a * $b"},
    {WHOLE(wrapping_product(a, b)), "gk_wrap($T, $a, *, $b)"},
    SIZES(x[0] * x[1])},
    GRADIENT(dy * b, dy * a));
const Op div = define_pointwise("div", {Signature::binary,
    {REAL(a / b), "$a / $b"},
    {WHOLE(b == 0 ? 0 : a / b), "gk_map($T, gk_quotient, $a, $b)"},
    SIZES(truncated_quotient(symbols, x[0], x[1]))},
    GRADIENT(dy / b, -(dy / b) * y));
const Op rem = define_pointwise("rem", {Signature::binary,
    {REAL(std::fmod(a, b)), "gk_map($T, gk_fmod_$T, $a, $b)"},
    {WHOLE(b == 0 ? a : a % b), "gk_map($T, gk_remainder, $a, $b)"},
    SIZES(x[0] - x[1] * truncated_quotient(symbols, x[0], x[1]))},
    GRADIENT(dy, dy * (y - a) / b));
const Op pow = define_pointwise("pow", approximate({Signature::binary,
    {REAL(std::pow(a, b)), "gk_map($T, gk_pow_$T, $a, $b)"},
    {WHOLE(whole_power(a, b)), "gk_map($T, gk_power, $a, $b)"}}),
    GRADIENT(select(equal(b, 0), 0, dy * b * pow(a, b - 1)), select(equal(a, 0), 0, dy * y * log(a))));
const Op atan2 = define_pointwise("atan2", approximate({Signature::binary,
    {REAL(std::atan2(a, b)), "gk_map($T, gk_atan2_$T, $a, $b)"}}),
    GRADIENT(dy * b / (a * a + b * b), -dy * a / (a * a + b * b)));
const Op maximum = define_pointwise("maximum", {Signature::binary,
    {REAL(a > b || std::isnan(a) ? a : b), "gk_max($a, $b)"},
    {WHOLE(a > b ? a : b), "gk_max($a, $b)"},
    SIZES(symbols.max(x[0], x[1]))},
    GRADIENT(winners_share(less(b, a), equal(a, b), dy), winners_share(less(a, b), equal(a, b), dy)));
const Op minimum = define_pointwise("minimum", {Signature::binary,
    {REAL(a < b || std::isnan(a) ? a : b), "gk_min($a, $b)"},
    {WHOLE(a < b ? a : b), "gk_min($a, $b)"},
    SIZES(symbols.min(x[0], x[1]))},
    GRADIENT(winners_share(less(a, b), equal(a, b), dy), winners_share(less(b, a), equal(a, b), dy)));

const Op bit_and = define_pointwise("and", {Signature::binary, {}, {WHOLE(a & b), "$a & $b"}});
const Op bit_or = define_pointwise("or", {Signature::binary, {}, {WHOLE(a | b), "$a | $b"}});
const Op bit_xor = define_pointwise("xor", {Signature::binary, {}, {WHOLE(a ^ b), "$a ^ $b"}});
const Op shift_left = define_pointwise("shift_left", {Signature::binary, {},
    {WHOLE(shifts_all_out(b) ? 0 : wrapping_product(a, Wide{1} << b)), "gk_shift($T, $a, <<, $b, gk_splat($T, 0))"}});
const Op shift_right = define_pointwise("shift_right", {Signature::binary, {},
    {WHOLE(a >> (shifts_all_out(b) ? 64 : b)), "gk_shift($T, $a, >>, $b, gk_convert($T, gk_mask($a < 0)))"}});

const Op equal = define_pointwise("equal", {Signature::comparison,
    BOTH(a == b, "gk_mask($a == $b)"), SIZES(symbols.equal(x[0], x[1]))});
const Op less = define_pointwise("less", {Signature::comparison,
    BOTH(a < b, "gk_mask($a < $b)"), SIZES(symbols.less(x[0], x[1]))});
const Op less_equal = define_pointwise("less_equal", {Signature::comparison,
    BOTH(a <= b, "gk_mask($a <= $b)"), SIZES(symbols.less_equal(x[0], x[1]))});
const Op select = define_pointwise("select", {Signature::selection,
    BOTH(a != 0 ? b : c, "gk_select($a, $b, $c)"), SIZES(x[0] != 0 ? x[1] : x[2])},
    GRADIENT(Value(), select(a, dy, 0), select(a, 0, dy)));

}  // namespace op
// clang-format on

}  // namespace graft
