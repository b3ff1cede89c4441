// Reductions over any set of axes, which stay, with size 1.
#pragma once

#include "ops/apply.h"

namespace graft {

/// All that is particular to a reduction.
struct Reducer {
  const Op& combine;
  /// The result over no elements. An infinity stands for the end of an integer type's range.
  double identity;
};

struct Reduce {
  Ints axes;
};

namespace op {
extern const Op reduce_sum, reduce_product, reduce_max, reduce_min;
extern const Op mean;  ///< A composite.
}  // namespace op

/// Axes may be negative. With none, nothing is reduced.
Value reduce(const Op& op, Value x, Ints axes);

inline Value sum(Value x, Ints axes) { return reduce(op::reduce_sum, x, std::move(axes)); }
inline Value max(Value x, Ints axes) { return reduce(op::reduce_max, x, std::move(axes)); }
inline Value min(Value x, Ints axes) { return reduce(op::reduce_min, x, std::move(axes)); }
Value mean(Value x, Ints axes);

/// A sum over a whole batch is taken in two steps. The first is over so few elements that they stay
/// in the cache, and has work for every core.
struct ReductionSteps {
  ReductionSteps(const Shape& shape, Ints axes);

  Ints first, second;
};

/// Sums along the axes on which `shape` would stretch to `x`, which keeps its rank.
Value sum_to(Value x, Shape shape);

}  // namespace graft
