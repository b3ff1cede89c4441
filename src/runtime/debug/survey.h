// What a tensor holds, in a few numbers, and how far apart two elements are.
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

/// A NaN equals a NaN, and is infinitely far from all else.
inline double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : HUGE_VAL;
}

}  // namespace graft
