#include "ops/norm.h"

#include "ops/activation.h"
#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/norm_training.h"
#include "ops/reduce.h"

namespace graft {
namespace {

struct SoftmaxOp : Softmax {
  Type infer(Symbols& /*symbols*/, const Type& x) const {
    check::floating(x);
    check::axis_of(x, axis);
    return x;
  }
  Value decompose(Value x) const {
    const Value e = exp(x - max(x, {axis}));
    return e * (1 / sum(e, {axis}));
  }
  Value gradient(Value /*x*/, Value y, Value dy) const { return y * (dy - sum(dy * y, {axis})); }
};

struct LogSoftmax : SoftmaxOp {
  Value decompose(Value x) const {
    const Value shifted = x - max(x, {axis});
    // The peak adds exactly 1 to the sum. Leaving that out keeps a result near 0 accurate.
    const Value is_peak = equal(shifted, 0);
    const Value ties = sum(cast(is_peak, x.dtype()), {axis}) - 1;
    return shifted - log_one_plus(sum(select(is_peak, 0, exp(shifted)), {axis}) + ties);
  }
  Value gradient(Value /*x*/, Value y, Value dy) const { return dy - exp(y) * sum(dy, {axis}); }
};

Type normalised(Symbols& symbols, const Type& x, int64_t axis, const Types& affine) {
  check::floating(x);
  check::axis_of(x, axis);
  for (const Type& operand : affine) {
    check::same_dtype(x, operand);
    check::stretches_to(symbols, operand, x.shape);
  }
  return x;
}

Ints axes_from(int64_t axis, Value x) {
  Ints axes;
  while (axis < x.rank()) axes.push_back(axis++);
  return axes;
}

Value mean_from(int64_t axis, Value x) { return mean(x, axes_from(axis, x)); }

Value inverse_root_mean_square(Value x, int64_t axis, double epsilon) {
  return 1 / sqrt(mean_from(axis, x * x) + epsilon);
}

Value over_root_mean_square(Value x, int64_t axis, double epsilon) {
  return x * inverse_root_mean_square(x, axis, epsilon);
}

struct LayerNormOp : LayerNorm {
  Type infer(Symbols& symbols, const Type& x, const Type& scale, const Type& bias) const {
    return normalised(symbols, x, axis, {scale, bias});
  }
  Value decompose(Value x, Value scale, Value bias) const {
    return over_root_mean_square(x - mean_from(axis, x), axis, epsilon) * scale + bias;
  }
  Values gradient(Value x, Value scale, Value /*bias*/, Value /*y*/, Value dy) const {
    const Value centre = mean_from(axis, x);
    const Value inverse = inverse_root_mean_square(x - centre, axis, epsilon);
    const Values all = norm_gradient(x, scale, centre, inverse, dy, axes_from(axis, x));
    return {all[0], all[1], dy};
  }
};

struct RmsNormOp : RmsNorm {
  Type infer(Symbols& symbols, const Type& x, const Type& scale) const {
    return normalised(symbols, x, axis, {scale});
  }
  Value decompose(Value x, Value scale) const {
    return over_root_mean_square(x, axis, epsilon) * scale;
  }
};

struct BatchNormOp : BatchNorm {
  static Type infer(Symbols& symbols, const Type& x, const Type& scale, const Type& bias,
                    const Type& mean, const Type& variance) {
    check::floating(x);
    check::rank_at_least(x, 2);
    for (const Type& operand : {scale, bias, mean, variance}) {
      check::same_dtype(x, operand);
      if (operand.rank() != 1 || !symbols.equal(operand.dim(0), x.dim(1)))
        throw bad_input("{} does not have one number for each channel of {}", operand, x);
    }
    return x;
  }
  Value decompose(Value x, Value scale, Value bias, Value mean, Value variance) const {
    const auto [factor, offset] = affine(scale, bias, mean, variance, x.rank());
    return x * factor + offset;
  }
};

const Op log_softmax_op = define<LogSoftmax>("log_softmax", Op::Kind::composite, "axis");

}  // namespace

const Op Softmax::op = define<SoftmaxOp>("softmax", Op::Kind::composite, "axis");
const Op LayerNorm::op = define<LayerNormOp>("layer_norm", Op::Kind::composite, "axis", "epsilon");
const Op RmsNorm::op = define<RmsNormOp>("rms_norm", Op::Kind::composite, "axis", "epsilon");
const Op BatchNorm::op = define<BatchNormOp>("batch_norm", Op::Kind::composite, "epsilon");

std::pair<Value, Value> BatchNorm::affine(Value scale, Value bias, Value mean, Value variance,
                                          int rank) const {
  Shape shape(static_cast<size_t>(rank) - 1, 1);
  shape[0] = scale.dim(0);
  const Value factor = scale / sqrt(variance + epsilon);
  return {reshape(factor, shape), reshape(bias - mean * factor, shape)};
}

Value softmax(Value x, int64_t axis) {
  return apply_op(Softmax::op, {x}, {int64_t{normal_axis(axis, x.rank())}});
}

Value log_softmax(Value x, int64_t axis) {
  return apply_op(log_softmax_op, {x}, {int64_t{normal_axis(axis, x.rank())}});
}

Value layer_norm(Value x, Value scale, Value bias, int64_t axis, double epsilon) {
  return elementwise(LayerNorm::op, {x, scale, bias},
                     {int64_t{normal_axis(axis, x.rank())}, epsilon});
}

Value rms_norm(Value x, Value scale, int64_t axis, double epsilon) {
  return elementwise(RmsNorm::op, {x, scale}, {int64_t{normal_axis(axis, x.rank())}, epsilon});
}

Value batch_norm(Value x, Value scale, Value bias, Value mean, Value variance, double epsilon) {
  return apply_op(BatchNorm::op, {x, scale, bias, mean, variance}, {epsilon});
}

}  // namespace graft
