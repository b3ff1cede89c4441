// Reductions, the positions of extremes, and running totals.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "ops/serial.h"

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

Values top_k(Call& c) {
  c.ignore("sorted");
  const int64_t axis = c.integer("axis", -1);
  const Value order =
      sort(c[0], axis, c.flag("largest", true), c.has("k") ? c.integer("k") : c.size(1));
  return {gather(c[0], order, axis), order};
}

/// Moves the elements of an axis on by `steps`.
Value delayed(Value x, int axis, const Size& steps, double fill) {
  Shape before(x.shape().size(), 0);
  Shape after = before;
  before[axis] = steps;
  after[axis] = -steps;
  return pad_or_crop(x, scalar_like(x, fill), before, after);
}

template <const Op& total>
Value running(Call& c) {
  const int axis = normal_axis(c.symbols().specialise(c.size(1)), c[0].rank());
  const auto in_order = [&](Value x) { return c.flag("reverse") ? reverse(x, axis) : x; };
  Value x = in_order(c[0]);
  if (c.flag("exclusive")) x = delayed(x, axis, 1, total.reducer->identity);
  return in_order(scan(total.reducer->combine, x, axis));
}

/// In rounds that double their reach. No one shift would suit the early and the late sums.
Value running_log_sum_exp(Call& c, Value x) {
  const int axis = normal_axis(c.integer("axis", 0), x.rank());
  for (int64_t reach = 1; c.symbols().less(reach, x.dim(axis)); reach *= 2) {
    const Value earlier = delayed(x, axis, reach, -HUGE_VAL);
    const Value peak = maximum(x, earlier);
    x = select(less(abs(peak), HUGE_VAL), peak + log_one_plus(exp(-abs(x - earlier))), peak);
  }
  return x;
}

constexpr Translator table[] = {
    {"ArgMax", argument_of<op::reduce_max>},
    {"ArgMin", argument_of<op::reduce_min>},
    {"CumProd", running<op::reduce_product>},
    {"CumSum", running<op::reduce_sum>},
    {"LogCumSumExp", in_floats<running_log_sum_exp>},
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
    {"TopK", top_k},
};

}  // namespace

Translators reduction_ops() { return table; }

}  // namespace graft::onnx
