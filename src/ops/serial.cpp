#include "ops/serial.h"

#include <algorithm>
#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

/// A row-major tensor, seen as lines along one axis.
struct Lines {
  int64_t count, length, stride;

  Lines(const Tensor& x, int64_t axis)
      : count(x.count() / std::max<int64_t>(x.shape()[axis], 1)),
        length(x.shape()[axis]),
        stride(strides_of(x.shape())[axis]) {}

  int64_t at(int64_t line, int64_t position) const {
    return (line / stride * length + position) * stride + line % stride;
  }
};

template <class Number>
Number combined(const Reducer& reducer, Number a, Number b) {
  const Pointwise& meaning = *reducer.combine.pointwise;
  if constexpr (std::is_same_v<Number, double>) {
    return meaning.real.evaluate(a, b, 0);
  } else {
    return meaning.whole.evaluate(a, b, 0);
  }
}

/// Each element's position in its line.
Value positions(Value x, int64_t axis) {
  Shape shape(x.rank(), 1);
  shape[axis] = x.dim(axis);
  return reshape(iota(x.graph(), x.dim(axis)), shape);
}

struct ScanOp : Scan {
  Type infer(Symbols& /*symbols*/, const Type& x) const {
    check::axis_of(x, axis);
    if (reducer_named(combine) == nullptr) throw bad_input("it cannot combine by '{}'", combine);
    if (x.dtype == DType::boolean)
      throw bad_input("it needs numbers, not {}", x).remedy("cast the operand first");
    return x;
  }

  template <class Number>
  void accumulate(const Tensor& x, const Tensor& result) const {
    const Reducer& reducer = *reducer_named(combine);
    const Lines lines(x, axis);
    std::vector<Number> totals = elements<Number>(x);
    for (int64_t line = 0; line < lines.count; ++line)
      for (int64_t i = 1; i < lines.length; ++i)
        totals[lines.at(line, i)] =
            combined(reducer, totals[lines.at(line, i - 1)], totals[lines.at(line, i)]);
    assign(result, totals);
  }

  void evaluate(const Tensor& x, const Tensor& result) const {
    is_float(x.dtype()) ? accumulate<double>(x, result) : accumulate<Wide>(x, result);
  }

  Value gradient(Value x, Value y, Value dy) const {
    const auto from_here_on = [&](Value v) {
      return reverse(scan(op::add, reverse(v, axis), axis), axis);
    };
    if (combine == "add") return from_here_on(dy);
    if (combine != "mul") {
      const Value winners = scan(op::maximum, select(equal(x, y), positions(x, axis), 0), axis);
      return scatter(zeros(x, x.shape()), winners, dy, axis, "add");
    }
    // The first zero cannot be divided out, and no later element matters.
    const Value is_zero = equal(x, 0);
    const Value is_first = is_zero & equal(scan(op::add, cast(is_zero, DType::i32), axis), 1);
    return select(is_first, from_here_on(dy * scan(op::mul, select(is_first, 1, x), axis)),
                  from_here_on(dy * y) / select(is_zero, 1, x));
  }
};

struct SortOp : Sort {
  Type infer(Symbols& symbols, const Type& x) const {
    check::axis_of(x, axis);
    if (count.size() != 1 || symbols.less(count[0], 0) || symbols.less(x.dim(axis), count[0]))
      throw bad_input("cannot pick {} elements from axis {} of {}", join(count), axis, x);
    Type result{DType::i64, x.shape};
    result.shape[axis] = count[0];
    return result;
  }

  template <class Number>
  void rank(const Tensor& x, const Tensor& result) const {
    const std::vector<Number> keys = elements<Number>(x);
    const Lines lines(x, axis), ranked(result, axis);
    Ints order(static_cast<size_t>(lines.length));
    for (int64_t line = 0; line < lines.count; ++line) {
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
        const Number a = keys[lines.at(line, descending != 0 ? j : i)];
        const Number b = keys[lines.at(line, descending != 0 ? i : j)];
        return a < b || (a == a && b != b);  // NOLINT(misc-redundant-expression)
      });
      for (int64_t i = 0; i < ranked.length; ++i)
        static_cast<int64_t*>(result.data())[ranked.at(line, i)] = order[i];
    }
  }

  void evaluate(const Tensor& x, const Tensor& result) const {
    is_float(x.dtype()) ? rank<double>(x, result) : rank<Wide>(x, result);
  }
};

struct ScatterOp : Scatter {
  Type infer(Symbols& symbols, const Type& x, const Type& indices, const Type& updates) const {
    check::axis_of(x, axis);
    check::same_dtype(x, updates);
    if (combine != "replace" && reducer_named(combine) == nullptr)
      throw bad_input("it cannot combine by '{}'", combine);
    if (!is_signed_integer(indices.dtype) || indices.rank() != x.rank())
      throw bad_input("the indices into {} must be signed integers of the same rank, not {}", x,
                      indices);
    bool fits = updates.rank() == x.rank();
    for (int i = 0; fits && i < x.rank(); ++i)
      fits = i == axis || symbols.equal(updates.dim(i), x.dim(i));
    if (!fits) throw bad_input("the updates {} do not fit axis {} of {}", updates, axis, x);
    check::stretches_to(symbols, indices, updates.shape);
    // A kernel clamps a bad index, which needs an element to clamp to.
    if (symbols.equal(x.dim(axis), 0) && !symbols.equal(updates.count(), 0))
      throw bad_input("cannot write to the empty axis {} of {}", axis, x);
    return x;
  }

  template <class Number>
  void write(const Tensor& x, const Ints& picks, const Tensor& updates,
             const Tensor& result) const {
    const Reducer* reducer = reducer_named(combine);
    const Lines lines(x, axis), given(updates, axis);
    const std::vector<Number> news = elements<Number>(updates);
    std::vector<Number> numbers = elements<Number>(x);
    for (int64_t line = 0; line < given.count; ++line)
      for (int64_t i = 0; i < given.length; ++i) {
        const int64_t pick = picks[given.at(line, i)];
        if (pick < -lines.length || pick >= lines.length) throw out_of_range(pick, lines.length);
        const Number update = news[given.at(line, i)];
        Number& number = numbers[lines.at(line, pick < 0 ? pick + lines.length : pick)];
        number = reducer != nullptr ? combined(*reducer, number, update) : update;
      }
    assign(result, numbers);
  }

  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& updates,
                const Tensor& result) const {
    const Ints& shape = updates.shape();
    const Tensor picks(indices.dtype(), shape);
    copy_strided({picks, strides_of(shape)},
                 {indices, broadcast_strides(indices.shape(), shape.size())}, shape);
    is_float(x.dtype()) ? write<double>(x, integers(picks), updates, result)
                        : write<Wide>(x, integers(picks), updates, result);
  }

  Values gradient(Value x, Value indices, Value updates, Value y, Value dy) const {
    Shape shape = indices.shape();
    shape[axis] = updates.dim(axis);
    indices = broadcast(indices, shape);
    const auto picked = [&](Value v) { return gather(v, indices, axis); };
    const auto put = [&](Value into, Value news, std::string_view how) {
      return scatter(into, indices, news, axis, how);
    };
    const auto count = [&](Value own, Value given) {
      return put(cast(own, x.dtype()), cast(given, x.dtype()), "add");
    };
    if (combine == "add") return {dy, {}, picked(dy)};
    if (combine == "replace") {
      const Value order = positions(updates, axis);
      const Value last = picked(put(zeros(order, x.shape()), order, combine));
      return {put(dy, scalar_like(x, 0), combine), {}, select(equal(last, order), picked(dy), 0)};
    }
    if (combine != "mul") {
      const Value stays = equal(x, y), wins = equal(updates, picked(y));
      const Value share = dy / count(stays, wins);
      return {select(stays, share, 0), {}, select(wins, picked(share), 0)};
    }
    const Value is_zero = equal(updates, 0), factors = select(is_zero, 1, updates);
    const Value others = select(equal(count(equal(x, 0), is_zero), 1), put(x, factors, combine), 0);
    return {put(dy, updates, combine),
            {},
            picked(dy) * select(is_zero, picked(others), picked(y) / factors)};
  }
};

constexpr Op::Kind serial = Op::Kind::serial;

}  // namespace

const Op Scan::op = define<ScanOp>("scan", serial, "axis", "combine");
const Op Sort::op = define<SortOp>("sort", serial, "axis", "descending", "count");
const Op Scatter::op = define<ScatterOp>("scatter", serial, "axis", "combine");

const Reducer* reducer_named(std::string_view combine) {
  for (const Op* reduction :
       {&op::reduce_sum, &op::reduce_product, &op::reduce_max, &op::reduce_min})
    if (reduction->reducer->combine.name == combine) return reduction->reducer;
  return nullptr;
}

Value scan(const Op& combine, Value x, int64_t axis) {
  return apply_op(Scan::op, {x}, {int64_t{normal_axis(axis, x.rank())}, std::string(combine.name)});
}

Value sort(Value x, int64_t axis, bool descending, const Size& count) {
  return apply_op(
      Sort::op, {x},
      {int64_t{normal_axis(axis, x.rank())}, int64_t{descending ? 1 : 0}, Shape{count}});
}

Value sort(Value x, int64_t axis, bool descending) {
  return sort(x, axis, descending, x.dim(normal_axis(axis, x.rank())));
}

Value scatter(Value x, Value indices, Value updates, int64_t axis, std::string_view combine) {
  axis = normal_axis(axis, x.rank());
  Shape shape = x.shape();
  if (indices.rank() == x.rank())
    shape[axis] =
        (indices.dim(axis) == 1 && updates.rank() == x.rank() ? updates : indices).dim(axis);
  return apply_op(Scatter::op, {x, indices, broadcast(updates, shape)},
                  {axis, std::string(combine)});
}

}  // namespace graft
