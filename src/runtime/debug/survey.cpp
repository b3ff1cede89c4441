#include "runtime/debug/survey.h"

#include <algorithm>
#include <cfloat>

namespace graft {

double greatest_float(DType dtype) {
  return dtype == DType::f16    ? 65504
         : dtype == DType::bf16 ? 0x1.fep127
         : dtype == DType::f32  ? FLT_MAX
                                : DBL_MAX;
}

Survey::Survey(const Tensor& tensor) {
  for (const double x : elements<double>(tensor)) {
    ++(std::isnan(x) ? nans : std::isinf(x) ? infinities : finite);
    if (std::isfinite(x)) least = std::min(least, x), most = std::max(most, x), sum += x;
  }
}

}  // namespace graft
