#include "ops/conv_gradient.h"

#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

Ints counted(int64_t first, int64_t count) {
  Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

struct WeightGradientOp : ConvWeightGradient {
  Shape weights(const Shape& x, const Shape& dy) const {
    Shape shape = {dy[1], floor_div(x[1], groups)};
    shape.insert(shape.end(), kernel.begin(), kernel.end());
    return shape;
  }

  Type infer(Symbols& symbols, const Type& x, const Type& dy) const {
    check::floating(x);
    check::same_dtype(x, dy);
    check::rank_at_least(x, 3);
    check::rank_at_least(dy, 3);
    const Type w{x.dtype, weights(x.shape, dy.shape)};
    const Type y =
        Conv::op.infer(symbols, {strides, dilations, before, after, groups}, Types{x, w})[0];
    check::same_shape(symbols, dy, y);
    return w;
  }

  Value decompose(Value x, Value dy) const {
    const int64_t axes = std::ssize(kernel);
    const Shape shape = weights(x.shape(), dy.shape());
    Shape leading = before, trailing = after;
    for (Shape* amounts : {&leading, &trailing}) amounts->insert(amounts->begin(), 2, 0);
    // [N, C, pixels..., taps...]
    const Value seen =
        windows(pad(x, scalar_like(x, 0), leading, trailing), kernel, strides, dilations);
    if (shape[0] == groups && shape[1] == 1) {
      // Line by line first, so that each sum reads only what is in the cache.
      const Value lines = sum(seen * unsqueeze(dy, counted(axes + 2, axes)), {axes + 1});
      Ints rest = counted(1, axes);
      rest[0] = 0;
      return reshape(sum(lines, rest), shape);
    }

    const Size pixels = dy.dim(0) * product(std::span(dy.shape()).subspan(2));
    Ints order = {0};
    for (const Ints& part : {counted(2, axes), Ints{1}, counted(axes + 2, axes)})
      order.insert(order.end(), part.begin(), part.end());
    const Size depth = shape[1] * count_of(kernel);
    const Value rows = swap_axes(reshape(transpose(seen, order), {pixels, groups, depth}), 0, 1);
    const Value filters =
        reshape(swap_axes(dy, 0, 1), {groups, floor_div(shape[0], groups), pixels});
    return reshape(matmul(filters, rows), shape);
  }
};

}  // namespace

const Op ConvWeightGradient::op =
    define<WeightGradientOp>("conv_weight_gradient", Op::Kind::composite, "strides", "dilations",
                             "before", "after", "groups", "kernel");

Value conv_weight_gradient(Value x, Value dy, const Conv& how, const Shape& weights) {
  return apply_op(ConvWeightGradient::op, {x, dy},
                  {how.strides, how.dilations, how.before, how.after, how.groups,
                   evaluate({weights.begin() + 2, weights.end()})});
}

}  // namespace graft
