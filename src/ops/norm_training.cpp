#include "ops/norm_training.h"

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/marks.h"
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

/// The gradient of x, from those of the scale and the bias, each over the count of a channel.
Value of_normalised(Value x, Value scale, Value centre, Value inverse, Value dy, Value dscale,
                    Value dbias) {
  return (dy - dbias + (centre - x) * (dscale * inverse)) * (inverse * scale);
}

/// A batch norm whose statistics are those of `count` elements, of which x holds this rank's. The
/// gradient goes through them, as it would on one rank.
struct SharedNorm {
  Ints ranks;
  int64_t self;

  static Type infer(Symbols& /*symbols*/, std::span<const Type> operands) { return operands[0]; }
  static Value decompose(Value x, Value scale, Value bias, Value centre, Value inverse,
                         Value /*count*/) {
    return (x - centre) * (scale * inverse) + bias;
  }
  Values gradient(Value x, Value scale, Value /*bias*/, Value centre, Value inverse, Value count,
                  Value /*y*/, Value dy) const {
    const Value dbias = sum_to(dy, scale.shape());
    const Value dscale = sum_to(dy * (x - centre), scale.shape()) * inverse;
    const Value means = all_reduce(concat({dscale, dbias}, 0), {ranks, self}) / count;
    return {
        of_normalised(x, scale, centre, inverse, dy, slice(means, 0, 0, 1), slice(means, 0, 1, 1)),
        dscale, dbias};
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
      return {of_normalised(x, scale, centre, inverse, dy, dscale / count, dbias / count), dscale,
              dbias};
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
const Op shared_norm_op = define_mark<SharedNorm>("shared_norm", "ranks", "self");

/// As `batch_norm_training`, and then the count of a channel's elements.
Values batch_norm_shared(Value x, Value scale, Value bias, double epsilon, Value count,
                         const Group& replicas) {
  // The precision policy would not see a norm in these parts.
  Graph& graph = x.graph();
  const Origins origins = graph.origins;
  for (auto& origin : graph.origins)
    origin = std::make_shared<const Origin>(Origin{origin->op, origin->name, true});

  const Values own = batch_norm_training(x, scale, bias, epsilon);
  const Value told = stop_gradient(concat({own[1], own[2], reshape(count, {1})}, 0));
  const Value all = all_gather(unsqueeze(told, {0}), replicas);
  const Size& channels = x.dim(1);
  const Value centres = slice(all, 1, 0, channels), counts = slice(all, 1, channels * 2, 1);
  const Value total = sum(counts, {0}), centre = sum(centres * counts, {0}) / total;
  const Value squares = slice(all, 1, channels, channels) + (centres - centre) * (centres - centre);
  const Value variance = sum(squares * counts, {0}) / total;

  Shape shape(x.rank(), 1);
  shape[1] = channels;
  const Value y = apply_op(shared_norm_op,
                           {x, reshape(scale, shape), reshape(bias, shape), reshape(centre, shape),
                            reshape(1 / sqrt(variance + epsilon), shape), reshape(total, {})},
                           {replicas.ranks, replicas.self});
  graph.origins = origins;
  return {y, reshape(centre, {channels}), reshape(variance, {channels}), reshape(total, {})};
}

}  // namespace

Values batch_norm_training(Value x, Value scale, Value bias, double epsilon) {
  return apply_op(x.graph(), batch_norm_training_op, {x, scale, bias}, {epsilon});
}

Values batch_norm_learning(Value x, Value scale, Value bias, Value mean, Value variance,
                           double epsilon, double share, const Group& replicas) {
  const Size own = floor_div(x.type().count(), x.dim(1));
  if (x.graph().symbols().less(own * replicas.size(), 2))
    throw bad_input("a batch of {} has too few values in a channel to have a variance", x.type())
        .remedy("train on batches of at least 2");
  Value count = sizes(x.graph(), {own}, {}, x.dtype());
  const Values results = replicas.size() == 1
                             ? batch_norm_training(x, scale, bias, epsilon)
                             : batch_norm_shared(x, scale, bias, epsilon, count, replicas);
  if (replicas.size() > 1) count = results[3];
  return {results[0], mean + (results[1] - mean) * share,
          variance + (results[2] * (count / (count - 1)) - variance) * share};
}

Values norm_gradient(Value x, Value scale, Value centre, Value inverse, Value dy, Ints axes) {
  return apply_op(x.graph(), norm_gradient_op, {x, scale, centre, inverse, dy}, {std::move(axes)});
}

}  // namespace graft
