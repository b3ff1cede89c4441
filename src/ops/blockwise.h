// Products in small integers, in which each run of 32 numbers along the depth has its own scale.
#pragma once

#include "ops/apply.h"

namespace graft {

/// Rows [T, K] by the transpose of weights [N, K]. Its operands are:
///  - the rows' numbers, i8 [T, K], and their scales, f32 [T, K / 32];
///  - for each block of the rows, the sum of its numbers times minus `zero()`, i32 [T, K / 32];
///  - the weights' numbers in words, i32 [N, K * bits / 32], and their scales, f16 [N, K / 32].
/// A weight is `(number - zero()) * scale`. A word's bytes hold four numbers, or if those are
/// nibbles, four in their low halves and the next four in their high ones.
struct BlockMatMul {
  static const Op op;
  static constexpr int64_t block = 32;
  int64_t bits;  ///< 4 or 8.

  int64_t zero() const { return int64_t{1} << (bits - 1); }
};

/// Rounds `x` [T, K] to 8 bits and constant matrices [N, K] to `bits`, and multiplies `x` by the
/// transpose of all their rows.
Value block_matmul(Value x, const Values& matrices, int64_t bits);

}  // namespace graft
