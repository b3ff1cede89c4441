// The numbers that cases compute with. They depend only on the seed.
#pragma once

#include "base/tensor.h"

namespace graft::conform {

/// Where ordinary numbers lie.
enum class Spread {
  usual,     ///< Floats within 2 of zero, and integers within 9.
  positive,  ///< The same, above zero.
  small,     ///< An eighth of the usual.
  large,     ///< Floats within 200 of zero, and integers within 127.
  boxes,     ///< In fours: the two least and the two greatest coordinates of boxes that overlap.
};

Tensor ordinary(DType dtype, const Ints& shape, Spread spread, uint64_t seed);
/// Integers from `first` up to `end`.
Tensor integers_in(DType dtype, const Ints& shape, int64_t first, int64_t end, uint64_t seed);

/// Fills the tensors so that each combination of their types' special values occurs at some
/// position, as far as there is room. After those come numbers of every magnitude.
void fill_with_extremes(const std::vector<Tensor>& tensors, uint64_t seed);
/// Puts in a few special values, but no floats on which the order of a sum would matter.
void sprinkle(const Tensor& tensor, uint64_t seed);

}  // namespace graft::conform
