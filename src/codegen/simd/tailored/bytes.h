// Products of unsigned by signed bytes, four of which some processors sum in each lane at once.
#pragma once

#include "ops/contraction.h"

namespace graft::simd {

/// Composites that give i32. The convolution has the attributes of `Conv`, and then the byte that
/// it pads with.
extern const Op byte_matmul, byte_conv;

/// Of constant i8 weights: the sums, as i32, over every axis but this one.
Value sums_by_column(Value weights, int64_t axis);

}  // namespace graft::simd
