#include "ops/norm_training.h"

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

Ints all_but_channels(Value x) {
  Ints axes = {0};
  for (int axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

struct BatchNormTraining {
  double epsilon;

  static Types infer(Symbols& symbols, const Type& x, const Type& scale, const Type& bias) {
    check::floating(x);
    check::rank_at_least(x, 2);
    const Type channels{x.dtype, {x.dim(1)}};
    for (const Type& operand : {scale, bias}) {
      check::same_dtype(x, operand);
      check::same_shape(symbols, operand, channels);
    }
    return {x, channels, channels};
  }

  Values decompose(Value x, Value scale, Value bias) const {
    const auto square = [](Value v) { return v * v; };
    // The variance is the mean of the parts' own, and of how far they lie apart.
    const ReductionSteps steps(x.shape(), all_but_channels(x));
    const Value parts = mean(x, steps.first);
    const Value within = mean(square(x - parts), steps.first);
    const Value centre = mean(parts, steps.second);
    const Value variance = mean(within + square(parts - centre), steps.second);
    const Value factor = reshape(scale, centre.shape()) / sqrt(variance + epsilon);
    return {(x - centre) * factor + reshape(bias, centre.shape()), reshape(centre, scale.shape()),
            reshape(variance, scale.shape())};
  }

  Values gradient(Value x, Value scale, Value /*bias*/, Value /*y*/, Value centre, Value variance,
                  Value dy, Value dcentre, Value dvariance) const {
    if (dcentre || dvariance) return {};
    Shape channels(x.rank(), 1);
    channels[1] = x.dim(1);
    const Values all =
        norm_gradient(x, reshape(scale, channels), reshape(centre, channels),
                      reshape(1 / sqrt(variance + epsilon), channels), dy, all_but_channels(x));
    return {all[0], reshape(all[1], scale.shape()), reshape(all[2], scale.shape())};
  }
};

struct NormGradient {
  Ints axes;

  Types infer(Symbols& symbols, const Type& x, const Type& scale, const Type& centre,
              const Type& inverse, const Type& dy) const {
    check::floating(x);
    check::same_shape(symbols, dy, x);
    check::stretches_to(symbols, scale, x.shape);
    const Type reduced = op::mean.infer(symbols, {axes}, Types{x})[0];
    for (const Type& operand : {centre, inverse}) check::same_shape(symbols, operand, reduced);
    for (const Type& operand : {scale, centre, inverse, dy}) check::same_dtype(x, operand);
    return {x, scale, scale};
  }

  Values decompose(Value x, Value scale, Value centre, Value inverse, Value dy) const {
    // Each use spells the normalised x out: that is cheaper than storing it.
    const Value dbias = sum_to(dy, scale.shape());
    if (scale.shape() == centre.shape()) {
      const Value dscale = sum_to(dy * (x - centre), scale.shape()) * inverse;
      const Value count =
          sizes(x.graph(), {floor_div(x.type().count(), scale.type().count())}, {}, x.dtype());
      const Value dx = (dy - dbias / count + (centre - x) * (dscale * inverse / count));
      return {dx * (inverse * scale), dscale, dbias};
    }
    const Value scaled = dy * scale, unit = (x - centre) * inverse;
    const Value dx = (scaled - mean(scaled, axes) - unit * mean(scaled * unit, axes)) * inverse;
    const Value dscale = -sum_to((centre - x) * inverse * dy, scale.shape());
    return {dx, reshape(dscale, scale.shape()), reshape(dbias, scale.shape())};
  }
};

const Op batch_norm_training_op =
    define<BatchNormTraining>("batch_norm_training", Op::Kind::composite, "epsilon");
const Op norm_gradient_op = define<NormGradient>("norm_gradient", Op::Kind::composite, "axes");

}  // namespace

Values batch_norm_training(Value x, Value scale, Value bias, double epsilon) {
  return apply_op(x.graph(), batch_norm_training_op, {x, scale, bias}, {epsilon});
}

Values batch_norm_learning(Value x, Value scale, Value bias, Value mean, Value variance,
                           double epsilon, double share) {
  const Size count = floor_div(x.type().count(), x.dim(1));
  if (x.graph().symbols().less(count, 2))
    throw bad_input("a batch of {} has too few values in a channel to have a variance", x.type())
        .remedy("train on batches of at least 2");
  const Values results = batch_norm_training(x, scale, bias, epsilon);
  const auto number = [&](const Size& n) { return sizes(x.graph(), {n}, {}, x.dtype()); };
  return {results[0], mean + (results[1] - mean) * share,
          variance + (results[2] * (number(count) / number(count - 1)) - variance) * share};
}

Values norm_gradient(Value x, Value scale, Value centre, Value inverse, Value dy, Ints axes) {
  return apply_op(x.graph(), norm_gradient_op, {x, scale, centre, inverse, dy}, {std::move(axes)});
}

}  // namespace graft
