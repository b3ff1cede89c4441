#include "ops/pool.h"

#include <cmath>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace graft {
namespace {

extern const Op max_pool_gradient, average_pool_gradient;

Attrs attrs_of(const Pool& how) {
  return {how.kernel, how.strides, how.dilations, how.before, how.after, how.ceil};
}

Attrs attrs_of(const Pool& how, int64_t count_padding) {
  Attrs attrs = attrs_of(how);
  attrs.emplace_back(count_padding);
  return attrs;
}

struct PoolOp : Pool {
  Shape image_of(const Shape& shape) const {
    return {shape.end() - std::ssize(kernel), shape.end()};
  }

  /// The trailing padding, with any overhang.
  Shape full_after(Symbols& symbols, const Shape& image) const {
    Shape amounts = after;
    for (size_t i = 0; i < kernel.size() && ceil != 0; ++i) {
      if (strides[i] < 1) continue;  // `window_count` refuses it.
      const Size reach = (Size(kernel[i]) - 1) * dilations[i] + 1;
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

  Ints window_axes() const {
    Ints axes;
    for (int64_t i = 1; i <= std::ssize(kernel); ++i) axes.push_back(-i);
    return axes;
  }

  Value padded(Value x, double fill, Shape leading, Shape trailing) const {
    for (Shape* amounts : {&leading, &trailing})
      amounts->insert(amounts->begin(), x.shape().size() - kernel.size(), 0);
    return pad(x, scalar_like(x, fill), leading, trailing);
  }

  /// Reduces each window of `x`, padded with `fill`.
  Value pool(const Op& reduction, Value x, double fill, const Shape& leading,
             const Shape& trailing) const {
    const Value seen = windows(padded(x, fill, leading, trailing), kernel, strides, dilations);
    return squeeze(reduce(reduction, seen, window_axes()), window_axes());
  }

  /// The gradient of an image of this shape. Each pixel sums `dy` over the windows that it is in;
  /// or with `winners`, over those whose winning tap it is.
  ///
  /// An axis is cut into strides. The pixel at `phase` in stride `q` is then tap
  /// `(phase + back * stride) / dilation` of window `q - back`.
  Value spread(Value dy, Value winners, const Shape& shape) const {
    Symbols& symbols = dy.graph().symbols();
    const int64_t axes = std::ssize(kernel), lead = dy.rank() - axes;
    const Ints ones(axes, 1);
    Ints backs, phases;
    Shape leading, trailing, starts(lead, 0), merged(shape.begin(), shape.begin() + lead);
    for (int64_t i = 0; i < axes; ++i) {
      backs.push_back(ceil_div((kernel[i] - 1) * dilations[i] + 1, strides[i]));
      const Size reach = ceil_div(before[i] + shape[lead + i], strides[i]);
      leading.emplace_back(backs[i] - 1);
      trailing.push_back(symbols.max(reach - dy.dim(lead + i), 0));
      merged.push_back((dy.dim(lead + i) + trailing[i]) * strides[i]);
      starts.push_back(before[i]);
      phases.push_back(lead + 2 * i + 1);
    }
    // [..., stride, 1, stride, 1, ..., back, back, ...]
    const Value taps = dy.graph().constant(taps_by_phase(backs));
    const auto covering = [&](Value x) {
      x = unsqueeze(windows(padded(x, 0, leading, trailing), backs, ones, ones), phases);
      // At the full shape, it passes its layout on.
      return broadcast(x, check::broadcast(symbols, x.shape(), taps.shape()));
    };
    const Value counts = winners ? equal(covering(winners), taps) : less_equal(0, taps);
    const Value sums = sum(select(counts, covering(dy), 0), window_axes());
    return slice(reshape(sums, merged), starts, shape, Ints(shape.size(), 1));
  }

  /// [1, phases, 1, phases, ..., backs...]: the numbers of the taps, or -1 where there is none.
  Tensor taps_by_phase(const Ints& backs) const {
    const size_t axes = kernel.size();
    Ints shape, numbers;
    for (const int64_t stride : strides) shape.insert(shape.end(), {1, stride});
    shape.insert(shape.end(), backs.begin(), backs.end());
    Ints at(shape.size(), 0);
    do {
      int64_t number = 0;
      for (size_t i = 0; i < axes && number >= 0; ++i) {
        const int64_t offset = at[2 * i + 1] + (backs[i] - 1 - at[2 * axes + i]) * strides[i];
        const bool is_tap = offset % dilations[i] == 0 && offset / dilations[i] < kernel[i];
        number = is_tap ? number * kernel[i] + offset / dilations[i] : -1;
      }
      numbers.push_back(number);
    } while (advance(at, shape));
    return tensor_of_integers(DType::i32, shape, numbers);
  }

  /// Of the op whose operands are a pool's own, and the gradient of its result.
  Type infer_gradient(Symbols& symbols, const Type& x, const Type& dy) const {
    check::floating(x);
    check::same_dtype(x, dy);
    check::same_shape(symbols, dy, infer(symbols, x));
    return x;
  }
};

struct MaxPool : PoolOp {
  Value decompose(Value x) const {
    return pool(op::reduce_max, x, -HUGE_VAL, before,
                full_after(x.graph().symbols(), image_of(x.shape())));
  }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return apply_op(max_pool_gradient, {x, dy}, attrs_of(*this));
  }
};

/// Of equal elements, the first wins.
struct MaxPoolGradient : PoolOp {
  Type infer(Symbols& symbols, const Type& x, const Type& dy) const {
    return infer_gradient(symbols, x, dy);
  }

  Value decompose(Value x, Value dy) const {
    const Shape trailing = full_after(x.graph().symbols(), image_of(x.shape()));
    const Value seen = windows(padded(x, -HUGE_VAL, before, trailing), kernel, strides, dilations);
    const Value taps =
        reshape(cast(iota(x.graph(), count_of(kernel)), DType::i32), shape_of(kernel));
    const Value wins = equal(seen, max(seen, window_axes())) | is_nan(seen);
    const Value winners = min(select(wins, taps, INT32_MAX), window_axes());
    return spread(dy, squeeze(winners, window_axes()), x.shape());
  }
};

struct Averaging : PoolOp {
  int64_t count_padding;

  Type infer(Symbols& symbols, const Type& x) const {
    check::floating(x);
    return PoolOp::infer(symbols, x);
  }

  /// `totals`, each over the number of elements that count in its window.
  Value averaged(Value totals, const Shape& image) const {
    Symbols& symbols = totals.graph().symbols();
    const Shape trailing = full_after(symbols, image);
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
    const Value ones = broadcast(scalar_like(totals, 1), counted);
    return totals / pool(op::reduce_sum, ones, 0, uncounted_before, uncounted_after);
  }
};

struct AveragePool : Averaging {
  Value decompose(Value x) const {
    const Shape image = image_of(x.shape());
    return averaged(pool(op::reduce_sum, x, 0, before, full_after(x.graph().symbols(), image)),
                    image);
  }
  Value gradient(Value x, Value /*y*/, Value dy) const {
    return apply_op(average_pool_gradient, {x, dy}, attrs_of(*this, count_padding));
  }
};

struct AveragePoolGradient : Averaging {
  Type infer(Symbols& symbols, const Type& x, const Type& dy) const {
    return infer_gradient(symbols, x, dy);
  }
  Value decompose(Value x, Value dy) const {
    return spread(averaged(dy, image_of(x.shape())), {}, x.shape());
  }
};

template <class T, class... More>
OpTraits define_pool(std::string_view name, More... more) {
  return define<T>(name, Op::Kind::composite, "kernel", "strides", "dilations", "before", "after",
                   "ceil", more...);
}

const Op max_pool_op = define_pool<MaxPool>("max_pool");
const Op max_pool_gradient = define_pool<MaxPoolGradient>("max_pool_gradient");
const Op average_pool_op = define_pool<AveragePool>("average_pool", "count_padding");
const Op average_pool_gradient =
    define_pool<AveragePoolGradient>("average_pool_gradient", "count_padding");

}  // namespace

Value max_pool(Value x, const Pool& how) { return apply_op(max_pool_op, {x}, attrs_of(how)); }

Value average_pool(Value x, const Pool& how, bool count_padding) {
  return apply_op(average_pool_op, {x}, attrs_of(how, count_padding ? 1 : 0));
}

}  // namespace graft
