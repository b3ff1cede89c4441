// Normalisation. Statistics are taken in at least single precision, whatever `stash_type` says.
#include "ops/norm.h"

#include "import/onnx/lesson.h"
#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"
#include "ops/norm_training.h"
#include "ops/pool.h"
#include "ops/reduce.h"

namespace graft::onnx {
namespace {

double epsilon_of(Call& c) { return c.real("epsilon", 1e-5F); }

/// An input in the type of `x`.
Value like(Value x, Call& c, size_t input) { return cast(c[input], x.dtype()); }

Value variance_of(Value x, const Ints& axes) {
  const Value centred = x - mean(x, axes);
  return mean(centred * centred, axes);
}

Values batch_normalization(Call& c) {
  Value x = widened(c[0]);
  check::rank_at_least(x.type(), 2);
  // Without `spatial`, each element of an image has statistics of its own.
  if (!c.flag("spatial", true)) x = reshape(x, {x.dim(0), product(dims(x, 1, x.rank()))});
  const auto list = [&](Value v) { return reshape(cast(v, x.dtype()), {v.type().count()}); };
  const auto normalised = [&](Value centre, Value variance) {
    const Value y =
        batch_norm(x, list(c[1]), list(c[2]), list(centre), list(variance), epsilon_of(c));
    return cast(reshape(y, c[0].shape()), c[0].dtype());
  };
  const double momentum = c.real("momentum", 0.9F);
  const bool trains = c.opset() < 7    ? !c.flag("is_test")
                      : c.opset() < 14 ? c.output_count() > 1
                                       : c.flag("training_mode");
  if (Lesson* lesson = c.lesson()) {
    const auto centre = lesson->statistics.find(c[3].id());
    const auto variance = lesson->statistics.find(c[4].id());
    if (centre == lesson->statistics.end() || variance == lesson->statistics.end())
      return {normalised(c[3], c[4]), c[3], c[4]};
    const Values all =
        batch_norm_learning(x, list(c[1]), list(c[2]), list(centre->second), list(variance->second),
                            epsilon_of(c), 1 - momentum, lesson->replicas);
    centre->second = reshape(all[1], c[3].shape());
    variance->second = reshape(all[2], c[4].shape());
    return {cast(reshape(all[0], c[0].shape()), c[0].dtype()), c[3], c[4]};
  }
  if (!trains) return {normalised(c[3], c[4])};

  Ints axes = axes_between(2, x.rank());
  axes.push_back(0);
  const Value centre = mean(x, axes), variance = variance_of(x, axes);
  const auto updated = [&](Value running, Value current) {
    const Value mixed = list(running) * momentum + list(current) * (1 - momentum);
    return cast(reshape(mixed, running.shape()), running.dtype());
  };
  return {normalised(centre, variance), updated(c[3], centre), updated(c[4], variance)};
}

Values layer_normalization(Call& c) {
  c.ignore("stash_type");
  const Value x = widened(c[0]);
  const int axis = normal_axis(c.integer("axis", -1), x.rank());
  const Value bias = c.has(2) ? like(x, c, 2) : scalar_like(x, 0);
  const Value y = cast(layer_norm(x, like(x, c, 1), bias, axis, epsilon_of(c)), c[0].dtype());
  if (!c.wants_output(1) && !c.wants_output(2)) return {y};
  const Ints axes = axes_between(axis, x.rank());
  const DType stash = dtype_of(c.integer("stash_type", 1));
  return {y, cast(mean(x, axes), stash),
          cast(1 / sqrt(variance_of(x, axes) + epsilon_of(c)), stash)};
}

Value rms_normalization(Call& c) {
  c.ignore("stash_type");
  const Value x = widened(c[0]);
  return cast(rms_norm(x, like(x, c, 1), c.integer("axis", -1), epsilon_of(c)), c[1].dtype());
}

/// A layer norm over each group of channels. Scale and bias are [groups, channels in one or 1].
Value normalise_groups(Call& c, Value x, const Size& groups, const Size& scales_per_group) {
  const Shape grouped =
      joined({x.dim(0), groups, floor_div(x.dim(1), groups)}, dims(x, 2, x.rank()));
  const Shape affine = joined({groups, scales_per_group}, Shape(x.shape().size() - 2, 1));
  return reshape(layer_norm(reshape(x, grouped), reshape(like(x, c, 1), affine),
                            reshape(like(x, c, 2), affine), 2, epsilon_of(c)),
                 x.shape());
}

Value instance_normalization(Call& c, Value x) {
  check::rank_at_least(x.type(), 3);
  return layer_norm(x, along(like(x, c, 1), 1, x.rank()), along(like(x, c, 2), 1, x.rank()), 2,
                    epsilon_of(c));
}

Value group_normalization(Call& c, Value x) {
  c.ignore("stash_type");
  check::rank_at_least(x.type(), 2);
  const int64_t groups = c.integer("num_groups");
  if (groups < 1 || !c.symbols().equal(floor_mod(x.dim(1), groups), 0))
    throw bad_input("cannot divide the channels of {} into {} groups", x.type(), groups);
  // Opset 18 has a scale for each group, and opset 21 one for each channel.
  return normalise_groups(c, x, groups, c.opset() < 21 ? 1 : floor_div(x.dim(1), groups));
}

Value lp_normalization(Call& c, Value x) {
  const Ints axes = {c.integer("axis", -1)};
  const int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) throw bad_input("p must be 1 or 2, not {}", p);
  const Value norm = p == 1 ? sum(abs(x), axes) : sqrt(sum(x * x, axes));
  return select(equal(norm, 0), 0, x / norm);
}

Value mean_variance_normalization(Call& c, Value x) {
  Ints axes = c.integers("axes", Ints{0, 2, 3});
  if (axes.empty()) axes = axes_between(0, x.rank());
  return (x - mean(x, axes)) / (sqrt(variance_of(x, axes)) + c.real("epsilon", 1e-9));
}

Value local_response_normalization(Call& c, Value x) {
  const int64_t size = c.integer("size");
  if (size < 1) throw bad_input("its size must be positive, not {}", size);
  const Value nearby = average_pool(swap_axes(x * x, 1, -1),
                                    {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}, 0}, true);
  const Value level = c.real("bias", 1) + c.real("alpha", 1e-4F) * swap_axes(nearby, 1, -1);
  return x / pow(level, c.real("beta", 0.75));
}

constexpr Translator table[] = {
    {"BatchNormalization", batch_normalization},
    {"GroupNormalization", in_floats<group_normalization>},
    {"InstanceNormalization", in_floats<instance_normalization>},
    {"LRN", in_floats<local_response_normalization>},
    {"LayerNormalization", layer_normalization},
    {"LpNormalization", in_floats<lp_normalization>},
    {"MeanVarianceNormalization", in_floats<mean_variance_normalization>},
    {"RMSNormalization", rms_normalization},
    {"SimplifiedLayerNormalization", rms_normalization},
};

}  // namespace

Translators norm_ops() { return table; }

}  // namespace graft::onnx
