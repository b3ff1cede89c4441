#include "random_graph.h"

#include <algorithm>
#include <cmath>

#include "ops/activation.h"
#include "ops/contraction.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "ops/suppress.h"
#include "ops/widening.h"
#include "rewrite_examples.h"
#include "support.h"

namespace graft::test {
namespace {

constexpr int64_t largest_symbol = 40, most_elements = 200'000;

struct Item {
  Value value;
  double bound = 2;  ///< No element is larger.
  int fraction = 2;  ///< Every element has at most so many binary places.

  static constexpr int inexact = 100;
  bool is_exact() const { return std::ldexp(bound, fraction) < 0x1p23; }
  Item moved(Value to) const { return {to, bound, fraction}; }
};

class Builder {
 public:
  explicit Builder(uint32_t seed) : random_(seed) {}

  Graph build() {
    Shape shape;
    for (int64_t rank = 1 + below(4); rank > 0; --rank) shape.push_back(size(shape.size() >= 2));
    items_.push_back(fresh(shape));
    for (int64_t steps = 3 + below(10); steps > 0; --steps) {
      const Item x = below(3) > 0 ? items_.back() : pick(items_);
      Item made = (this->*pick(moves))(x);
      if (!made.value || most(made.value.type().count()) > most_elements || made.value.rank() > 5)
        continue;
      if (made.bound > 100) made = {tanh(made.value * (4 / made.bound)), 1, Item::inexact};
      items_.push_back(made);
    }
    for (const Item& item : items_)
      if (&item == &items_.back() || below(6) == 0)
        graph_.outputs.push_back({sformat("y{}", graph_.outputs.size()), item.value});
    return std::move(graph_);
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  template <class Range>
  std::ranges::range_value_t<Range> pick(const Range& range) {
    return range[below(std::ssize(range))];
  }
  Symbols& symbols() { return graph_.symbols(); }
  int64_t most(const Size& size) {
    return size.evaluate(Ints(symbols().hints().size(), largest_symbol));
  }

  Size size(bool small = false) {
    const int64_t number =
        small ? pick(Ints{1, 2, 3, 4, 7}) : pick(Ints{1, 2, 3, 5, 8, 16, 17, 33});
    if (below(40) == 0) return 0;
    return below(4) == 0 && symbols().hints().size() < 2 ? symbols().fresh(number) : number;
  }

  Item fresh(const Shape& shape) {
    if (is_static(shape) && !items_.empty() && below(2) == 0)
      return {graph_.constant(seeded_tensor(DType::f32, evaluate(shape), random_))};
    return {graph_.input(sformat("x{}", graph_.inputs().size()), {DType::f32, shape})};
  }

  /// A value that broadcasts to `x`.
  Item partner(const Item& x) {
    const Item old = pick(items_);
    const Shape& own = x.value.shape();
    if (old.value.rank() <= x.value.rank() &&
        std::equal(old.value.shape().rbegin(), old.value.shape().rend(), own.rbegin(),
                   [](const Size& a, const Size& b) { return a == 1 || a == b; }))
      return old;
    Shape shape(own.begin() + below(x.value.rank() + 1), own.end());
    for (Size& size : shape) size = below(3) == 0 ? 1 : size;
    return fresh(shape);
  }

  Item unary(const Item& x) {
    const Value v = x.value;
    switch (below(10)) {
      case 0:
        return x.moved(-v);
      case 1:
        return x.moved(abs(v));
      case 2:
        return x.moved(relu(v));
      case 3:
        return {tanh(v), 1, Item::inexact};
      case 4:
        return {sigmoid(v), 1, Item::inexact};
      case 5:
        return {gelu(v, below(2) == 0), x.bound, Item::inexact};
      case 6:
        return {sqrt(abs(v) + 1), x.bound + 1, Item::inexact};
      case 7:
        return {log(abs(v) + 1), x.bound, Item::inexact};
      case 8:
        return {atan2(v, abs(v) + 1), 1, Item::inexact};
      default:
        return {elementwise(below(2) == 0 ? op::sin : op::cos, {v}), 1, Item::inexact};
    }
  }

  Item arithmetic(const Item& x) {
    const Item y = partner(x);
    const int places = std::max(x.fraction, y.fraction);
    switch (below(5)) {
      case 0:
        return {x.value + y.value, x.bound + y.bound, places};
      case 1:
        return {y.value - x.value, x.bound + y.bound, places};
      case 2:
        return {x.value * y.value, x.bound * y.bound, x.fraction + y.fraction};
      case 3:
        return {x.value / (abs(y.value) + 1), x.bound, Item::inexact};
      default:
        return {binary(below(2) == 0 ? op::maximum : op::minimum, x.value, y.value),
                std::max(x.bound, y.bound), places};
    }
  }

  /// What the simplest rewrites look for, on any shape.
  Item bait(const Item& x) {
    const Value v = x.value;
    switch (below(7)) {
      case 0:
        return x.moved(-(-v));
      case 1:
        return x.moved(v * pick(std::array{1.0, -1.0, 0.0}));
      case 2:
        return x.moved(v / pick(std::array{1.0, -1.0}));
      case 3:
        return {pow(v, 2), x.bound * x.bound, Item::inexact};
      case 4:
        return {pow(tanh(v), static_cast<double>(1 + below(4))), 1, Item::inexact};
      case 5:
        return {pow(abs(v) + 1, pick(std::array{-1.0, -2.0})), 1, Item::inexact};
      default:
        return x.moved(select(scalar(graph_, DType::boolean, below(2) == 0), v, -v));
    }
  }

  /// What any rewrite looks for, or a near miss, on 30 elements of `x`.
  Item example(const Item& x) {
    const Size count = x.value.type().count();
    if (!x.is_exact() || x.bound > 4 || symbols().equal(count, 0)) return {};
    const Value some =
        take(reshape(x.value, {count}), iota(graph_, 30) % sizes(graph_, {count}, {}), 0);
    const Value y = pick(below(2) == 0 ? hits() : near_misses()).build(reshape(some, {2, 3, 5}));
    // The sign of an infinity may come from that of a zero, which is not pinned down.
    const Value size = minimum(abs(cast(y, DType::f32)), 8);
    return {select(is_nan(size), -1, size), 8, Item::inexact};
  }

  Item bitwise(const Item& x) {
    if (!x.is_exact()) return {};
    const Value bits = bitcast(abs(x.value), DType::u32);
    const Value amounts = cast(abs(x.value) * 4, DType::u32);
    return {cast((bits >> 20 << amounts >> 3) & 15, DType::f32), 15, 0};
  }

  Item ordered(const Item& x) {
    if (x.value.rank() == 0 || !x.is_exact()) return {};
    const int64_t axis = below(x.value.rank());
    const Size length = x.value.dim(axis);
    const Item grown{{}, x.bound * static_cast<double>(most(length) + 1), x.fraction};
    const Value order =
        sort(x.value, axis, below(2) == 0, below(2) == 0 ? length : floor_div(length, 2));
    switch (below(4)) {
      case 0:
        return grown.moved(scan(*pick(std::array{&op::add, &op::maximum}), x.value, axis));
      case 1:
        return x.moved(gather(x.value, order, axis));
      case 2:
        return grown.moved(scatter(-x.value, order / 2, slice(x.value, axis, 0, order.dim(axis)),
                                   axis, pick(std::array{"replace", "add", "minimum"})));
      default:
        return suppressed(x);
    }
  }

  /// Boxes that start at the elements of each last line.
  Item suppressed(const Item& x) {
    const Size length = x.value.dim(-1);
    const Size lines = graft::product(std::span(x.value.shape()).first(x.value.rank() - 1));
    const Value start = reshape(x.value, {lines, length, 1});
    const Value kept = suppress(concat({start, -start, start + 2, 1 - start}, 2),
                                broadcast(sizes(graph_, {length}, {}), {lines}),
                                scalar_like(start, 0.3217), length);
    return {cast(kept, DType::f32), static_cast<double>(most(length) + 1), 0};
  }

  Item discontinuous(const Item& x) {
    const Item y = partner(x);
    if (!x.is_exact() || !y.is_exact()) return {};
    const Value whole = cast(x.value, pick(std::array{DType::i8, DType::i32, DType::i64}));
    const Value other = cast(y.value, whole.dtype());
    const Op& compare = *pick(std::array{&op::less, &op::less_equal, &op::equal});
    const Op& combine =
        *pick(std::array{&op::bit_and, &op::bit_or, &op::bit_xor, &op::div, &op::rem, &op::sub});
    switch (below(4)) {
      case 0:
        return {select(binary(compare, x.value, y.value), -x.value, y.value),
                std::max(x.bound, y.bound), std::max(x.fraction, y.fraction)};
      case 1:
        return {elementwise(*pick(std::array{&op::floor, &op::ceil, &op::round}), {x.value}),
                x.bound + 1, 0};
      case 2:
        return {cast(binary(combine, whole + 0, other), DType::f32), 2 * (x.bound + y.bound), 0};
      default:
        return x.moved(
            cast(cast(x.value, pick(std::array{DType::f16, DType::bf16, DType::f64})), DType::f32));
    }
  }

  Item reduction(const Item& x) {
    Ints axes;
    double count = 1;
    for (int axis = 0; axis < x.value.rank(); ++axis)
      if (below(2) == 0) {
        axes.push_back(axis);
        count *= static_cast<double>(most(x.value.dim(axis)));
      }
    // The greatest of nothing is infinite.
    auto finite = [&](Value v) { return maximum(minimum(v, 128), -128); };
    const std::array<std::function<Item()>, 4> ways = {
        [&] {
          return Item{sum(x.value, axes), x.bound * std::max(count, 1.0), x.fraction};
        },
        [&] {
          return Item{finite(max(x.value, axes)), 128, x.fraction};
        },
        [&] {
          return Item{finite(min(x.value, axes)), 128, x.fraction};
        },
        [&] {
          return Item{reduce(op::reduce_product, tanh(x.value), axes), 1, Item::inexact};
        }};
    const Item result = pick(ways)();
    return below(2) == 0 ? result : result.moved(squeeze(result.value, axes));
  }

  Item norm(const Item& x) {
    if (x.value.rank() == 0 || x.bound > 16) return {};
    const int64_t axis = below(x.value.rank());
    if (below(2) == 0) return {softmax(x.value, axis), 1, Item::inexact};
    const Shape tail(x.value.shape().begin() + axis, x.value.shape().end());
    return {layer_norm(x.value, fresh(tail).value, fresh(tail).value, axis, 0.5), 100,
            Item::inexact};
  }

  Item rearranged(const Item& x) {
    Shape shape = x.value.shape();
    Ints order = Layout().order(x.value.rank());
    for (int64_t i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[below(i + 1)]);
    const int64_t at = below(x.value.rank() + 1);
    switch (below(4)) {
      case 0:
        return x.moved(transpose(x.value, order));
      case 1:
        shape.insert(shape.begin() + at, size(true));
        return x.moved(broadcast(unsqueeze(x.value, {at}), shape));
      case 2:
        if (at + 2 > x.value.rank()) return {};
        shape[at] = shape[at] * shape[at + 1];
        shape.erase(shape.begin() + at + 1);
        return x.moved(reshape(x.value, shape));
      default:
        std::ranges::reverse(shape);
        return x.moved(reshape(x.value, shape));
    }
  }

  Item resized(const Item& x) {
    if (x.value.rank() == 0) return {};
    const int64_t axis = below(x.value.rank());
    const Size length = x.value.dim(axis);
    const Item result{{}, std::max(x.bound, 2.0), std::max(x.fraction, 2)};
    Shape shape = x.value.shape();
    Shape before(shape.size(), 0), after = before;
    switch (below(5)) {
      case 0:
        return x.moved(slice(x.value, axis, floor_div(length, 3), floor_div(length, 2)));
      case 1:
        return x.moved(slice(x.value, axis, length - 1, ceil_div(length, 2), -2));
      case 2:
        shape[axis] = size();
        return result.moved(concat({fresh(shape).value, x.value, -x.value}, axis));
      case 3:
        before[axis] = below(3);
        after[below(x.value.rank())] = below(18);
        return result.moved(pad(x.value, scalar_like(x.value, 1.5), before, after));
      default:
        if (symbols().equal(length, 0)) return {};
        return x.moved(take(x.value, iota(graph_, size()) * 7 % sizes(graph_, {length}, {}), axis));
    }
  }

  Item product(const Item& x) {
    if (x.value.rank() < 2) return {};
    Shape shape = {x.value.dim(-1), size()};
    if (x.value.rank() > 2 && below(2) == 0) shape.insert(shape.begin(), x.value.dim(-3));
    const Item y = below(4) == 0 ? x.moved(swap_axes(x.value, -1, -2)) : fresh(shape);
    const auto whole = [](const Item& item) { return cast(item.value, DType::i16); };
    const bool widens = x.is_exact() && below(4) == 0;
    return {
        widens ? cast(widening_matmul(whole(x), whole(y)), DType::f32) : matmul(x.value, y.value),
        x.bound * y.bound * static_cast<double>(most(x.value.dim(-1)) + 1),
        x.fraction + y.fraction};
  }

  Item attended(const Item& x) {
    if (x.value.rank() < 2 || x.bound * static_cast<double>(most(x.value.dim(-1))) > 80) return {};
    Shape keys = x.value.shape();
    keys.end()[-2] = size();
    Item scores{matmul(x.value, swap_axes(fresh(keys).value, -1, -2)) * 0.125};
    if (below(2) == 0) scores.value = scores.value + fresh({keys.end()[-2]}).value;
    // Over the other axis, it is not attention.
    const Value weights = softmax(scores.value, below(4) == 0 ? -2 : -1);
    return {matmul(weights, fresh(keys).value), 2.0 * static_cast<double>(most(keys.end()[-2]) + 1),
            Item::inexact};
  }

  Item windowed(const Item& x) {
    if (x.value.rank() < 3 || !x.value.dim(1).is_constant() || x.value.dim(1) == 0) return {};
    const size_t axes = x.value.shape().size() - 2;
    const Ints kernel(axes, 1 + below(3)), strides(axes, 1 + below(2)), dilations(axes, 1);
    const Shape before(axes, kernel[0] - 1), after(axes, below(kernel[0]));
    for (size_t i = 0; i < axes; ++i)
      if (symbols().equal(x.value.shape()[i + 2], 0)) return {};
    if (below(3) == 0)
      return x.moved(max_pool(x.value, {kernel, strides, dilations, before, after, below(2)}));
    const int64_t channels = x.value.dim(1).constant();
    const int64_t groups = below(2) == 0 ? 1 : channels;
    Shape filters = shape_of(kernel);
    filters.insert(filters.begin(),
                   {groups * (1 + below(groups == 1 ? 20 : 2)), channels / groups});
    const Item result{
        {}, x.bound * 2 * static_cast<double>(channels * count_of(kernel)), x.fraction + 2};
    if (below(3) > 0)
      return result.moved(
          conv(x.value, fresh(filters).value, {strides, dilations, before, after, groups}));
    filters[1] = floor_div(filters[0], groups);
    filters[0] = channels;
    return result.moved(
        conv_transpose(x.value, fresh(filters).value,
                       {strides, dilations, after, Shape(axes, -below(2)), groups}));
  }

  static constexpr std::array moves = {
      &Builder::unary,     &Builder::arithmetic,   &Builder::arithmetic,    &Builder::bait,
      &Builder::reduction, &Builder::norm,         &Builder::discontinuous, &Builder::rearranged,
      &Builder::resized,   &Builder::rearranged,   &Builder::product,       &Builder::attended,
      &Builder::windowed,  &Builder::example,      &Builder::example,       &Builder::bitwise,
      &Builder::ordered,   &Builder::discontinuous};

  std::mt19937 random_;
  Graph graph_;
  std::vector<Item> items_;
};

}  // namespace

Graph random_graph(uint32_t seed) { return Builder(seed).build(); }

}  // namespace graft::test
