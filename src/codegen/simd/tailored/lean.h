// Products of f32 data by weights that stay as small as they were stored: halves, bytes or nibbles.
#pragma once

#include "ops/contraction.h"

namespace graft::simd {

/// The operands of both ops are data, numbers, zeros and scales, and a weight is
/// `(number - zero) * scale`. Zeros and scales are f32, and broadcast to [blocks, columns].
struct LeanMatMul {
  static const Op op;
  int64_t block;     ///< So many rows of the weights share a zero and a scale.
  int64_t per_byte;  ///< 2 if a number is a nibble, with the even row's in the low bits; else 1.
};
/// It has the attributes of `Conv`, one group, and one block.
extern const Op lean_conv;

inline bool is_lean(const Node& node) { return node.is(LeanMatMul::op) || node.is(lean_conv); }

/// A matmul or convolution as one of these. Null unless its constant weights are widened that way.
Value lean_product(const Node& product, const Values& operands);

}  // namespace graft::simd
