#include "ops/attention.h"

#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/norm.h"

namespace graft {
namespace {

struct AttentionOp : Attention {
  static Type infer(Symbols& symbols, const Type& q, const Type& k, const Type& v, const Type& bias,
                    const Type& keep) {
    check::floating(q);
    if (!is_half(q.dtype) || bias.dtype != DType::f32) check::same_dtype(q, bias);
    check::rank_at_least(k, 2);
    if (keep.dtype != DType::boolean) throw bad_input("the mask must be boolean, not {}", keep);
    Type keys = k;
    std::swap(keys.shape[k.rank() - 1], keys.shape[k.rank() - 2]);
    const Type scores = MatMul::op.infer(symbols, {}, Types{q, keys})[0];
    check::stretches_to(symbols, bias, scores.shape);
    check::stretches_to(symbols, keep, scores.shape);
    return MatMul::op.infer(symbols, {}, Types{scores, v})[0];
  }

  Value decompose(Value q, Value k, Value v, Value bias, Value keep) const {
    const Value products = cast(matmul(q, swap_axes(k, -1, -2)), bias.dtype());
    const Value weights = softmax(select(keep, products * scale, fill) + bias, -1);
    return matmul(cast(zero_nan != 0 ? select(is_nan(weights), 0, weights) : weights, v.dtype()),
                  v);
  }
};

}  // namespace

const Op Attention::op =
    define<AttentionOp>("attention", Op::Kind::composite, "scale", "fill", "zero_nan");

Value attention(Value q, Value k, Value v, Value bias, Value keep, const Attention& how) {
  return apply_op(Attention::op, {q, k, v, bias, keep}, {how.scale, how.fill, how.zero_nan});
}

}  // namespace graft
