// Ops that compute nothing, but tell a transform something. No device sees them.
#pragma once

#include "ops/apply.h"

namespace graft {

namespace op {
extern const Op apart, stop_gradient;
}  // namespace op

/// `x`, for work that comes much later, and so must not share nodes or kernels with what made it.
Value apart(Value x);
/// The same, as a value that nothing reads yet.
Value distinct(Value x);
Value stop_gradient(Value x);

/// A traced loop. Its body is the nodes that depend on its `Carried` values.
struct Loop {
  /// The operands are whether it starts, the first values, the carried ones, whether it goes on,
  /// and the next values. The results are the last values.
  static const Op op;
  int64_t number;  ///< An inner loop has a higher one.
};

/// What a variable of a loop holds at the top of the body.
struct Carried {
  static const Op op;
  int64_t loop, position;
  Shape shape;
  DType dtype;
};

}  // namespace graft
