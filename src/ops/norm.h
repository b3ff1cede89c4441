// Softmax and the norms.
#pragma once

#include "ops/apply.h"

namespace graft {

struct Softmax {
  static const Op op;
  int64_t axis;
};

/// For inference. The operands are x, and a scale, bias, mean and variance for each index of
/// axis 1.
struct BatchNorm {
  static const Op op;
  double epsilon;

  /// The factor and the offset of each channel, shaped to broadcast over a tensor of `rank` axes.
  std::pair<Value, Value> affine(Value scale, Value bias, Value mean, Value variance,
                                 int rank) const;
};

/// The operands are x, a scale and a bias.
struct LayerNorm {
  static const Op op;
  int64_t axis;
  double epsilon;
};

/// The operands are x and a scale.
struct RmsNorm {
  static const Op op;
  int64_t axis;
  double epsilon;
};

Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);
/// Normalises over the axes from `axis` on. `scale` and `bias` broadcast to `x`.
Value layer_norm(Value x, Value scale, Value bias, int64_t axis, double epsilon);
/// The same, but by the root of the mean square, with nothing subtracted or added.
Value rms_norm(Value x, Value scale, int64_t axis, double epsilon);
Value batch_norm(Value x, Value scale, Value bias, Value mean, Value variance, double epsilon);

}  // namespace graft
