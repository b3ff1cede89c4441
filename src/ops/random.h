// Random numbers. Each is a pure function of a key, a counter and its position, so the result does
// not depend on the device, the layout or the threads.
#pragma once

#include "ops/apply.h"

namespace graft {

/// Both are u64 scalars. The key stands for a seed, and the counter tells draws from it apart.
struct RandomStream {
  Value key, counter;
};

/// Its operands are the key and the counter.
struct RandomUniform {
  static const Op op;
  Shape shape;
  DType dtype;
};

// The type is f32 or f64.
/// In [0, 1).
Value random_uniform(const RandomStream& stream, Shape shape, DType dtype);
/// The numbers that it has at these row-major positions, which are u64.
Value random_uniform_at(const RandomStream& stream, Value positions, DType dtype);
/// With a mean of 0 and a variance of 1.
Value random_normal(const RandomStream& stream, Shape shape, DType dtype);

}  // namespace graft
