#include "ops/reduce.h"

#include <cmath>
#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"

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

}  // namespace graft
