// Reductions, the positions of extremes, and running totals.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/reduce.h"

namespace graft::onnx {

Value position_of(const Op& extreme, Value x, int64_t axis, bool last) {
  // As in NumPy, NaN beats every number.
  const Value found = equal(x, reduce(extreme, x, {axis})) | is_nan(x);
  const Value at = positions(x, axis);
  return last ? max(select(found, at, 0), {axis}) : min(select(found, at, HUGE_VAL), {axis});
}

namespace {

template <Value formula(Value, Ints)>
Value reduction(Call& c) {
  const Value x = c[0];
  Ints axes = c.axes(1);
  if (!c.flag("noop_with_empty_axes") && axes.empty()) axes = axes_between(0, x.rank());
  const Value numbers = x.dtype() == DType::boolean ? cast(x, DType::u8) : x;
  Value result = formula(numbers, axes);
  // The minimum of no booleans is true, and their maximum false, as the ends of u8's range are.
  result = cast(result, x.dtype());
  return c.flag("keepdims", true) ? result : squeeze(result, axes);
}

/// For the roots and logarithms, which ONNX also takes of integers.
Value as_real(Value x) { return is_float(x.dtype()) ? widened(x) : cast(x, DType::f64); }

Value product_of(Value x, Ints axes) { return reduce(op::reduce_product, x, std::move(axes)); }
Value l1_norm(Value x, Ints axes) { return sum(abs(x), std::move(axes)); }
Value sum_of_squares(Value x, Ints axes) { return sum(widened(x) * widened(x), std::move(axes)); }
Value l2_norm(Value x, Ints axes) { return sqrt(sum_of_squares(as_real(x), std::move(axes))); }
Value log_sum(Value x, Ints axes) { return log(sum(as_real(x), std::move(axes))); }

Value log_sum_exp(Value x, Ints axes) {
  x = as_real(x);
  const Value peak = max(x, axes);
  // Subtracting an infinite peak would give NaN.
  const Value shift = select(less(abs(peak), HUGE_VAL), peak, 0);
  return log(sum(exp(x - shift), axes)) + shift;
}

template <const Op& extreme>
Value argument_of(Call& c) {
  const Value x = c[0];
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  if (c.symbols().equal(x.dim(axis), 0))
    throw bad_input("cannot pick from the empty axis {} of {}", axis, x.type());
  const Value position = position_of(extreme, x, axis, c.flag("select_last_index"));
  return c.flag("keepdims", true) ? position : squeeze(position, {axis});
}

/// A scan in rounds. Each reduces windows of 16 totals of the round before, and so reaches 16 times
/// as far back. A triangular matrix would take quadratic time, and spread NaN to earlier elements.
template <const Op& total>
Value running(Call& c) {
  constexpr int64_t radix = 16;
  Symbols& symbols = c.symbols();
  const int axis = normal_axis(symbols.specialise(c.size(1)), c[0].rank());
  const bool reverse = c.flag("reverse");
  const bool exclusive = c.flag("exclusive");
  Value x = swap_axes(widened(c[0]), axis, -1);
  const Size length = x.dim(-1);
  if (symbols.equal(length, 0)) return c[0];

  const auto delayed = [&](int64_t amount) {
    const Shape none(x.shape().size(), 0);
    Shape some = none;
    some.back() = amount;
    return pad(x, scalar_like(x, total.reducer->identity), reverse ? none : some,
               reverse ? some : none);
  };
  if (exclusive) x = slice(delayed(1), -1, reverse ? 1 : 0, length);
  // A varying length gets rounds to spare, so that its guard seldom fails.
  const int64_t assured = length.is_constant() ? 1 : radix * radix * radix;
  for (int64_t reach = 1; reach < assured || symbols.less(reach, length); reach *= radix) {
    const int64_t taps =
        length.is_constant() ? std::min(radix, ceil_div(length.constant(), reach)) : radix;
    x = squeeze(reduce(total, windows(delayed((taps - 1) * reach), {taps}, {1}, {reach}), {-1}),
                {-1});
  }
  return cast(swap_axes(x, axis, -1), c[0].dtype());
}

constexpr Translator table[] = {
    {"ArgMax", argument_of<op::reduce_max>},
    {"ArgMin", argument_of<op::reduce_min>},
    {"CumProd", running<op::reduce_product>},
    {"CumSum", running<op::reduce_sum>},
    {"ReduceL1", reduction<l1_norm>},
    {"ReduceL2", reduction<l2_norm>},
    {"ReduceLogSum", reduction<log_sum>},
    {"ReduceLogSumExp", reduction<log_sum_exp>},
    {"ReduceMax", reduction<max>},
    {"ReduceMean", reduction<mean>},
    {"ReduceMin", reduction<min>},
    {"ReduceProd", reduction<product_of>},
    {"ReduceSum", reduction<sum>},
    {"ReduceSumSquare", reduction<sum_of_squares>},
};

}  // namespace

Translators reduction_ops() { return table; }

}  // namespace graft::onnx
