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
    check::same_dtype(q, bias);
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
    const Value scores = select(keep, matmul(q, swap_axes(k, -1, -2)) * scale, fill) + bias;
    const Value weights = softmax(scores, -1);
    return matmul(zero_nan != 0 ? select(is_nan(weights), 0, weights) : weights, v);
  }
};

}  // namespace

const Op Attention::op =
    define<AttentionOp>("attention", Op::Kind::composite, "scale", "fill", "zero_nan");

Value attention(Value q, Value k, Value v, Value bias, Value keep, const Attention& how) {
  return apply_op(Attention::op, {q, k, v, bias, keep}, {how.scale, how.fill, how.zero_nan});
}

}  // namespace graft
