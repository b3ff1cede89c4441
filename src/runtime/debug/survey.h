// What a tensor holds, in a few numbers.
#pragma once

#include <cmath>

#include "base/tensor.h"

namespace graft {

struct Survey {
  explicit Survey(const Tensor& tensor);

  /// Of the finite elements, or 0.
  double largest() const { return finite > 0 ? std::max(-least, most) : 0; }

  int64_t finite = 0, nans = 0, infinities = 0;
  double least = HUGE_VAL, most = -HUGE_VAL, sum = 0;  ///< Of the finite elements.
};

}  // namespace graft
