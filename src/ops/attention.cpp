#include "ops/attention.h"

#include "ops/check.h"
#include "ops/contraction.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/reduce.h"

namespace graft {
namespace {

struct Attending : Attention {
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

  Value weights(Value q, Value k, Value bias, Value keep) const {
    const Value products = cast(matmul(q, swap_axes(k, -1, -2)), bias.dtype());
    const Value shares = softmax(select(keep, products * scale, fill) + bias, -1);
    return cast(zero_nan != 0 ? select(is_nan(shares), 0, shares) : shares, q.dtype());
  }

  /// The gradient of the softmax's operand.
  static Value of_scores(Value shares, Value v, Value y, Value dy) {
    return shares * (matmul(dy, swap_axes(v, -1, -2)) - sum(dy * y, {-1}));
  }
};

struct AttentionOp : Attending {
  Value decompose(Value q, Value k, Value v, Value bias, Value keep) const {
    return matmul(weights(q, k, bias, keep), v);
  }

  Values gradient(Value q, Value k, Value v, Value bias, Value keep, Value y, Value dy) const {
    const auto stretched = [&](Value x) {
      Shape shape = y.shape();
      std::copy_n(x.shape().end() - 2, 2, shape.end() - 2);
      return broadcast(x, shape);
    };
    Values all = apply_op(y.graph(), attention_gradient,
                          {stretched(q), stretched(k), stretched(v), bias, keep, y, dy},
                          {scale, fill, zero_nan});
    all.push_back(cast(of_scores(weights(q, k, bias, keep), v, y, dy), bias.dtype()));
    all.emplace_back();
    return all;
  }
};

struct AttentionGradient : Attending {
  static Types infer(Symbols& symbols, const Type& q, const Type& k, const Type& v,
                     const Type& bias, const Type& keep, const Type& y, const Type& dy) {
    const Type result = Attending::infer(symbols, q, k, v, bias, keep);
    for (const Type& operand : {y, dy}) {
      check::same_dtype(operand, result);
      check::same_shape(symbols, operand, result);
    }
    for (const Type& operand : {q, k, v}) {
      Type unstretched = result;
      std::copy_n(operand.shape.end() - 2, 2, unstretched.shape.end() - 2);
      check::same_shape(symbols, operand, unstretched);
    }
    return {q, k, v};
  }

  Values decompose(Value q, Value k, Value v, Value bias, Value keep, Value y, Value dy) const {
    const Value shares = weights(q, k, bias, keep);
    const Value scores = select(keep, of_scores(shares, v, y, dy) * scale, 0);
    return {matmul(scores, k), matmul(swap_axes(scores, -1, -2), q),
            matmul(swap_axes(shares, -1, -2), dy)};
  }
};

}  // namespace

const Op Attention::op =
    define<AttentionOp>("attention", Op::Kind::composite, "scale", "fill", "zero_nan");
const Op attention_gradient = define<AttentionGradient>("attention_gradient", Op::Kind::composite,
                                                        "scale", "fill", "zero_nan");

Value attention(Value q, Value k, Value v, Value bias, Value keep, const Attention& how) {
  return apply_op(Attention::op, {q, k, v, bias, keep}, {how.scale, how.fill, how.zero_nan});
}

}  // namespace graft
