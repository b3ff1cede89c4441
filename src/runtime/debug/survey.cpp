#include "runtime/debug/survey.h"

#include <algorithm>

namespace graft {

Survey::Survey(const Tensor& tensor) {
  for (const double x : elements<double>(tensor)) {
    ++(std::isnan(x) ? nans : std::isinf(x) ? infinities : finite);
    if (std::isfinite(x)) least = std::min(least, x), most = std::max(most, x), sum += x;
  }
}

}  // namespace graft
