// An op's fields are filled in one flat list, which here runs on from a base into its heir.
#pragma GCC diagnostic ignored "-Wmissing-braces"

#include "ops/pool.h"

#include <cmath>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

struct PoolOp : Pool {
  Shape image_of(const Shape& shape) const {
    return {shape.end() - std::ssize(kernel), shape.end()};
  }

  /// The trailing padding, with any overhang.
  Shape full_after(Symbols& symbols, const Shape& image) const {
    Shape amounts = after;
    for (size_t i = 0; i < kernel.size() && ceil != 0; ++i) {
      if (strides[i] < 1) continue;  // `window_count` refuses it.
      const Size reach = Size(kernel[i] - 1) * dilations[i] + 1;
      Size last = ceil_div(before[i] + image[i] + after[i] - reach, strides[i]) * strides[i];
      if (symbols.less_equal(before[i] + image[i], last)) last = last - strides[i];
      amounts[i] = symbols.max(last + reach - before[i] - image[i], 0);
    }
    return amounts;
  }

  Type infer(Symbols& symbols, const Type& x) const {
    const size_t axes = kernel.size();
    if (strides.size() != axes || dilations.size() != axes || before.size() != axes ||
        after.size() != axes)
      throw bad_input("the window {}, strides {}, dilations {} and padding {} differ in length",
                      kernel, strides, dilations, before);
    check::rank_at_least(x, static_cast<int>(axes));
    const Shape trailing = full_after(symbols, image_of(x.shape));
    Type result = x;
    for (size_t i = 0; i < axes; ++i) {
      if (symbols.less(before[i], 0) || symbols.less(after[i], 0))
        throw bad_input("the padding {} and {} must not be negative", before, after);
      Size& size = result.shape[x.shape.size() - axes + i];
      size = window_count(symbols, before[i] + size + trailing[i], kernel[i], strides[i],
                          dilations[i]);
    }
    return result;
  }

  /// Reduces each window of `x`, padded with `fill`.
  Value pool(const Op& reduction, Value x, double fill, Shape leading, Shape trailing) const {
    Ints window_axes;
    for (int64_t i = 1; i <= std::ssize(kernel); ++i) window_axes.push_back(-i);
    for (Shape* amounts : {&leading, &trailing})
      amounts->insert(amounts->begin(), x.shape().size() - kernel.size(), 0);
    const Value padded = pad(x, scalar_like(x, fill), leading, trailing);
    return squeeze(reduce(reduction, windows(padded, kernel, strides, dilations), window_axes),
                   window_axes);
  }
};

struct MaxPool : PoolOp {
  Value decompose(Value x) const {
    return pool(op::reduce_max, x, -HUGE_VAL, before,
                full_after(x.graph().symbols(), image_of(x.shape())));
  }
};

struct AveragePool : PoolOp {
  int64_t count_padding;

  Value decompose(Value x) const {
    check::floating(x.type());
    Symbols& symbols = x.graph().symbols();
    const Shape image = image_of(x.shape());
    const Shape trailing = full_after(symbols, image);
    const Value totals = pool(op::reduce_sum, x, 0, before, trailing);

    Shape counted = image;
    Shape uncounted_before = before;
    Shape uncounted_after = trailing;
    for (size_t i = 0; i < kernel.size() && count_padding != 0; ++i) {
      const Size used = symbols.min(after[i], trailing[i]);
      counted[i] = before[i] + image[i] + used;
      uncounted_before[i] = 0;
      uncounted_after[i] = trailing[i] - used;
    }
    const Shape none(kernel.size(), 0);
    if (uncounted_before == none && uncounted_after == none)
      return totals / static_cast<double>(count_of(kernel));
    const Value ones = broadcast(scalar_like(x, 1), counted);
    return totals / pool(op::reduce_sum, ones, 0, uncounted_before, uncounted_after);
  }
};

const Op max_pool_op = define<MaxPool>("max_pool", Op::Kind::composite, "kernel", "strides",
                                       "dilations", "before", "after", "ceil");
const Op average_pool_op =
    define<AveragePool>("average_pool", Op::Kind::composite, "kernel", "strides", "dilations",
                        "before", "after", "ceil", "count_padding");

}  // namespace

Value max_pool(Value x, const Pool& how) {
  return apply_op(max_pool_op, {x},
                  {how.kernel, how.strides, how.dilations, how.before, how.after, how.ceil});
}

Value average_pool(Value x, const Pool& how, bool count_padding) {
  return apply_op(average_pool_op, {x},
                  {how.kernel, how.strides, how.dilations, how.before, how.after, how.ceil,
                   int64_t{count_padding ? 1 : 0}});
}

}  // namespace graft
