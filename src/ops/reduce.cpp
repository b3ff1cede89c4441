#include "ops/reduce.h"

#include <cmath>
#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

template <class Number>
void fold(Number (*combine)(Number, Number, Number), double identity, const Tensor& x,
          const Tensor& result) {
  const Number start = elements<Number>(tensor_of(x.dtype(), {}, {identity}))[0];
  std::vector<Number> totals(static_cast<size_t>(result.count()), start);
  const Ints strides = broadcast_strides(result.shape(), x.shape().size());
  Ints at(x.shape().size(), 0);
  for (const Number element : elements<Number>(x)) {
    Number& total = totals[std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0})];
    total = combine(total, element, 0);
    advance(at, x.shape());
  }
  assign(result, totals);
}

template <const Reducer& reducer>
struct ReduceOp : Reduce {
  Type infer(Symbols& /*symbols*/, const Type& x) const {
    check::axes_of(x, axes);
    if (x.dtype == DType::boolean)
      throw bad_input("it needs numbers, not {}", x).remedy("cast the operand first");
    Type result = x;
    for (const int64_t axis : axes) result.shape[axis] = 1;
    return result;
  }

  static void evaluate(const Tensor& x, const Tensor& result) {
    const Pointwise& combine = *reducer.combine.pointwise;
    if (is_float(x.dtype())) {
      fold(combine.real.evaluate, reducer.identity, x, result);
    } else {
      fold(combine.whole.evaluate, reducer.identity, x, result);
    }
  }

  Value gradient(Value x, Value y, Value dy) const {
    if (&reducer.combine == &op::add) return broadcast(dy, x.shape());
    const auto count = [&](Value marked) { return sum(cast(marked, x.dtype()), axes); };
    // Equal extremes share it.
    if (&reducer.combine != &op::mul) return select(equal(x, y), dy / count(equal(x, y)), 0);
    const Value is_zero = equal(x, 0), factors = select(is_zero, 1, x);
    const Value others =
        select(equal(count(is_zero), 1), reduce(op::reduce_product, factors, axes), 0);
    return dy * select(is_zero, others, y / factors);
  }
};

template <const Reducer& reducer>
OpTraits define_reduction(std::string_view name) {
  OpTraits op = define<ReduceOp<reducer>>(name, Op::Kind::reduce, "axes");
  op.reducer = &reducer;
  return op;
}

constexpr Reducer adding{op::add, 0};
constexpr Reducer multiplying{op::mul, 1};
constexpr Reducer greatest{op::maximum, -HUGE_VAL};
constexpr Reducer least{op::minimum, HUGE_VAL};

struct Mean : Reduce {
  Type infer(Symbols& symbols, const Type& x) const {
    return ReduceOp<adding>{*this}.infer(symbols, x);
  }
  Value decompose(Value x) const {
    // Neither the sum nor the count need fit in a half.
    if (is_half(x.dtype())) return cast(decompose(cast(x, DType::f32)), x.dtype());
    Size count = 1;
    for (const int64_t axis : axes) count = count * x.dim(axis);
    return sum(x, axes) / sizes(x.graph(), {count}, {}, x.dtype());
  }
};

}  // namespace

const Op op::mean = define<Mean>("mean", Op::Kind::composite, "axes");
const Op op::reduce_sum = define_reduction<adding>("reduce_sum");
const Op op::reduce_product = define_reduction<multiplying>("reduce_product");
const Op op::reduce_max = define_reduction<greatest>("reduce_max");
const Op op::reduce_min = define_reduction<least>("reduce_min");

Value reduce(const Op& op, Value x, Ints axes) {
  return axes.empty() ? x : apply_op(op, {x}, {normal_axes(std::move(axes), x.rank())});
}

Value mean(Value x, Ints axes) { return reduce(op::mean, x, std::move(axes)); }

ReductionSteps::ReductionSteps(const Shape& shape, Ints axes) : second(std::move(axes)) {
  std::erase_if(second, [&](int64_t axis) { return shape[axis] == 1; });
  for (Size count = 1; second.size() > 1; second.pop_back()) {
    count = count * shape[second.back()];
    if (!first.empty() && !(count.is_constant() && count.constant() <= 100)) break;
    first.insert(first.begin(), second.back());
  }
}

Value sum_to(Value x, Shape shape) {
  shape.insert(shape.begin(), x.rank() - shape.size(), 1);
  Ints axes;
  for (int axis = 0; axis < x.rank(); ++axis)
    if (shape[axis] == 1) axes.push_back(axis);
  const ReductionSteps steps(x.shape(), axes);
  return sum(sum(x, steps.first), steps.second);
}

}  // namespace graft
