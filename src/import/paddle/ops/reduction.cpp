// Reductions, norms of vectors, running totals and sorting.
#include <cmath>

#include "import/paddle/ops/common.h"
#include "ops/gather.h"
#include "ops/reduce.h"
#include "ops/serial.h"

namespace graft::paddle {
namespace {

Value reduced(Call& c, std::string_view op, Value x) {
  Ints axes = integers_at(c, 1, "axis");
  if (c.flag("reduce_all") || x.rank() == 0) axes.clear();
  const bool keeps = c.flag("keepdim") || c.flag("keep_dim");
  return as_onnx(c, op, {x, size_list(c.graph(), shape_of(axes))}, {{"keepdims", int64_t{keeps}}});
}

template <Name op>
Value reduction(Call& c) {
  return reduced(c, op.letters, cast(c[0], result_type(c, c[0].dtype())));
}

template <Name op>
Value on_booleans(Call& c) {
  c.ignore("dtype");
  return reduced(c, op.letters, cast(c[0], DType::boolean));
}

Value total(Call& c) {
  const DType given = c[0].dtype();
  const bool widens = given == DType::boolean || given == DType::i32;
  return reduced(c, "ReduceSum", cast(c[0], result_type(c, widens ? DType::i64 : given)));
}

Value vector_norm(Call& c, Value x) {
  c.ignore("epsilon");
  const double p = c.real("porder");
  const int64_t axis = c.integer("axis", -1);
  const Ints axes = c.flag("asvector") ? axes_between(0, x.rank()) : Ints{axis};
  const Value norm = p == HUGE_VAL    ? max(abs(x), axes)
                     : p == -HUGE_VAL ? min(abs(x), axes)
                     : p == 0         ? sum(cast(~equal(x, 0), x.dtype()), axes)
                     : p == 2         ? sqrt(sum(x * x, axes))
                                      : pow(sum(pow(abs(x), p), axes), 1 / p);
  return c.flag("keepdim") ? norm : squeeze(norm, axes);
}

template <const Op& extreme>
Value position(Call& c) {
  const int64_t given = integer_at(c, 1);
  const bool is_flat = c.flag("flatten") || c[0].rank() == 0;
  const int64_t axis = is_flat ? 0 : given;
  const Value found = onnx::position_of(extreme, is_flat ? flattened(c[0]) : c[0], axis, false);
  const Value kept = is_flat ? reshape(found, Shape(c[0].rank(), 1)) : found;
  return cast(c.flag("keepdims") ? kept : squeeze(found, {axis}), result_type(c, DType::i64));
}

template <Name op>
Value running(Call& c) {
  const int64_t axis = integer_at(c, 1, "dim");
  const bool is_flat = c.flag("flatten");
  return as_onnx(c, op.letters,
                 {is_flat ? flattened(c[0]) : c[0], size_value(c.graph(), is_flat ? 0 : axis)},
                 {{"exclusive", c.integer("exclusive", 0)}, {"reverse", c.integer("reverse", 0)}});
}

Values sorted(Call& c, bool descending, std::optional<Size> count) {
  const int axis = normal_axis(c.integer("axis", -1), c[0].rank());
  const Value order = sort(c[0], axis, descending, count.value_or(c[0].dim(axis)));
  return {gather(c[0], order, axis), order};
}

// clang-format off
constexpr Row table[] = {
    {"sum",       total,                    "reduce_sum: X dim dtype=out_dtype"},
    {"mean",      reduction<"ReduceMean">,  "reduce_mean: X dim dtype=out_dtype"},
    {"prod",      reduction<"ReduceProd">,  "reduce_prod: X dim dtype=out_dtype"},
    {"max",       reduction<"ReduceMax">,   "reduce_max: X dim dtype=out_dtype"},
    {"min",       reduction<"ReduceMin">,   "reduce_min: X dim dtype=out_dtype"},
    {"amax",      reduction<"ReduceMax">,   "reduce_amax: X dim dtype=out_dtype"},
    {"amin",      reduction<"ReduceMin">,   "reduce_amin: X dim dtype=out_dtype"},
    {"any",       on_booleans<"ReduceMax">, "reduce_any: X dim dtype=out_dtype"},
    {"all",       on_booleans<"ReduceMin">, "reduce_all: X dim dtype=out_dtype"},
    {"logsumexp", reduction<"ReduceLogSumExp">},
    {"frobenius_norm", reduction<"ReduceL2">, "X dim dtype=out_dtype"},
    {"p_norm",    in_floats<vector_norm>},
    {"argmax",    position<op::reduce_max>, "arg_max: X axis"},
    {"argmin",    position<op::reduce_min>, "arg_min: X axis"},
    {"cumsum",    running<"CumSum">,        "X axis"},
    {"cumprod",   running<"CumProd">},
    {"argsort",   [](Call& c) { return sorted(c, c.flag("descending"), {}); }, "X -> Out Indices"},
    {"topk",      [](Call& c) { return sorted(c, c.flag("largest", true), c.size(1)); },
                  "top_k_v2: X K|k -> Out Indices"},
};
// clang-format on

}  // namespace

Rows reduction_ops() { return table; }

}  // namespace graft::paddle
