// What training adds to the norms: statistics of the batch, and gradients.
#include <algorithm>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

/// A sum over a whole batch is taken in two steps. The first is over so few elements that they stay
/// in the cache, and has work for every core.
struct Steps {
  Ints first, second;

  Steps(const Shape& shape, Ints axes) : second(std::move(axes)) {
    std::erase_if(second, [&](int64_t axis) { return shape[axis] == 1; });
    for (Size count = 1; second.size() > 1; second.pop_back()) {
      count = count * shape[second.back()];
      if (!first.empty() && !(count.is_constant() && count.constant() <= 100)) break;
      first.insert(first.begin(), second.back());
    }
  }
};

/// Sums along the axes on which `shape` would stretch to `x`, which keeps its rank.
Value sum_to(Value x, Shape shape) {
  shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (shape[axis] == 1) axes.push_back(axis);
  const Steps steps(x.shape(), axes);
  return sum(sum(x, steps.first), steps.second);
}

/// The operands are x, and a scale and a bias for each index of axis 1. The results are x
/// normalised, and each channel's mean and variance.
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
    Ints axes = {0};
    for (int axis = 2; axis < x.rank(); ++axis) axes.push_back(axis);
    const auto square = [](Value v) { return v * v; };
    // The variance is the mean of the parts' own, and of how far they lie apart.
    const Steps steps(x.shape(), axes);
    const Value parts = mean(x, steps.first);
    const Value within = mean(square(x - parts), steps.first);
    const Value centre = mean(parts, steps.second);
    const Value variance = mean(within + square(parts - centre), steps.second);
    const Value factor = reshape(scale, centre.shape()) / sqrt(variance + epsilon);
    return {(x - centre) * factor + reshape(bias, centre.shape()), reshape(centre, scale.shape()),
            reshape(variance, scale.shape())};
  }
};

/// For y = (x - centre) * inverse * scale + bias, where `centre` is the mean of x over `axes`, and
/// `inverse` the reciprocal of its deviation: the gradients of x, the scale and the bias.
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

const Op batch_norm_training =
    define<BatchNormTraining>("batch_norm_training", Op::Kind::composite, "epsilon");
const Op norm_gradient = define<NormGradient>("norm_gradient", Op::Kind::composite, "axes");

}  // namespace
}  // namespace graft
