// Matrix products, and determinants.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/einsum.h"
#include "import/onnx/ops/named_activation.h"
#include "ops/contraction.h"
#include "ops/gather.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

Value scaled(Value x, double factor) {
  if (!is_float(x.dtype()) && factor != std::floor(factor))
    throw unsupported(sformat("scaling the integers {} by {}", x.type(), factor));
  return factor == 1 ? x : x * factor;
}

Value gemm(Call& c) {
  Value a = c[0];
  Value b = c[1];
  if (b.rank() != 2 || (a.rank() != 2 && c.opset() < 29))
    throw bad_input("it needs two matrices, not {} and {}", a.type(), b.type());
  if (c.flag("transA") && a.rank() > 1) a = swap_axes(a, -1, -2);
  if (c.flag("transB")) b = swap_axes(b, -1, -2);
  const Value product = scaled(matmul(a, b), c.real("alpha", 1));
  const double beta = c.real("beta", 1);
  c.ignore("broadcast");
  c.ignore(2);
  if (!c.has(2) || beta == 0) return product;
  const Value result = product + scaled(c[2], beta);
  check::stretches_to(c.symbols(), result.type(), product.shape());
  return result;
}

Value fused_gemm(Call& c) {
  Numbers alpha(c, "activation_alpha"), beta(c, "activation_beta");
  return named_activation(c.text("activation"), alpha, beta)(gemm(c));
}

Value grouped_matmul(Call& c) {
  const Value x = c[0], groups = c[2];
  if (x.rank() != 2 || c[1].rank() != 3 || groups.rank() != 2)
    throw bad_input("it needs 2, 3 and 2 axes, but gets {}, {} and {}", x.type(), c[1].type(),
                    groups.type());
  const Value weights = c.flag("transB") ? swap_axes(c[1], 1, 2) : c[1];
  // A few rows copy their weights. More use nearly every group, and go through them all.
  const Value y = c.symbols().less(groups.type().count(), weights.dim(0))
                      ? squeeze(matmul(unsqueeze(x, {1, 2}), take(weights, groups, 0)), {2})
                      : gather(swap_axes(matmul(x, weights), 0, 1), unsqueeze(groups, {2}), 1);
  return c.has(3) ? y + take(c[3], groups, 0) : y;
}

/// Gaussian elimination, with the largest of each column as its pivot.
Value determinant(Call& c, Value x) {
  check::rank_at_least(x.type(), 2);
  if (!c.symbols().equal(x.dim(-1), x.dim(-2)))
    throw bad_input("it needs square matrices, not {}", x.type());
  Value result = broadcast(scalar_like(x, 1), joined(dims(x, 0, x.rank() - 2), {1, 1}));
  const int64_t columns = c.symbols().specialise(x.dim(-1));
  check::unrollable(columns, "columns");
  for (int64_t rest = columns - 1; rest >= 0; --rest) {
    const Value best = position_of(op::reduce_max, abs(slice(x, -1, 0, 1)), -2, false);
    const Value row = gather(x, best, -2);
    const Value pivot = slice(row, -1, 0, 1);
    result = result * select(equal(best, 0), pivot, -pivot);
    const Value others =
        slice(select(equal(positions(x, -2), best), slice(x, -2, 0, 1), x), -2, 1, rest);
    const Value factors = slice(others, -1, 0, 1) / select(equal(pivot, 0), 1, pivot);
    x = slice(others, -1, 1, rest) - factors * slice(row, -1, 1, rest);
  }
  return squeeze(result, {-2, -1});
}

constexpr Translator table[] = {
    {"Det", in_floats<determinant>},
    {"Einsum", [](Call& c) { return einsum(c.text("equation"), c.inputs()); }},
    {"Gemm", gemm},
    {"GroupedMatMul", grouped_matmul},
    {"MatMul", [](Call& c) { return matmul(c[0], c[1]); }},
    {"com.microsoft.FusedGemm", fused_gemm},
};

}  // namespace

Translators linear_ops() { return table; }

}  // namespace graft::onnx
