// Matrix products.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/einsum.h"
#include "ops/contraction.h"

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
  c.ignore(2);
  if (!c.has(2) || beta == 0) return product;
  const Value result = product + scaled(c[2], beta);
  check::stretches_to(c.symbols(), result.type(), product.shape());
  return result;
}

constexpr Translator table[] = {
    {"Einsum", [](Call& c) { return einsum(c.text("equation"), c.inputs()); }},
    {"Gemm", gemm},
    {"MatMul", [](Call& c) { return matmul(c[0], c[1]); }},
};

}  // namespace

Translators linear_ops() { return table; }

}  // namespace graft::onnx
