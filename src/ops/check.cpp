#include "ops/check.h"

#include <algorithm>

#include "base/error.h"

namespace graft::check {

void floating(const Type& x) {
  if (!is_float(x.dtype))
    throw bad_input("it needs floating-point numbers, not {}", x).remedy("cast the operand first");
}

void same_dtype(const Type& a, const Type& b) {
  if (a.dtype != b.dtype)
    throw bad_input("the element types of {} and {} differ", a, b).remedy("cast one of them first");
}

void rank_at_least(const Type& x, int rank) {
  if (x.rank() < rank) throw bad_input("it needs at least {} axes, but gets {}", rank, x);
}

void axis_of(const Type& x, int64_t axis) {
  if (axis < 0 || axis >= x.rank()) throw bad_input("{} has no axis {}", x, axis);
}

void axes_of(const Type& x, const Ints& axes) {
  for (const int64_t axis : axes) axis_of(x, axis);
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
    throw bad_input("the axes {} must ascend, without repeats", axes);
}

Shape broadcast(Symbols& symbols, const Shape& a, const Shape& b) {
  Shape shape = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 1; i <= shorter.size(); ++i) {
    Size& size = shape[shape.size() - i];
    const Size& other = shorter[shorter.size() - i];
    if (other == 1) continue;
    if (size != 1 && !symbols.equal(size, other))
      throw bad_input("cannot broadcast {} with {}: the sizes {} and {} differ", a, b, size, other)
          .remedy("check the shapes of the inputs");
    if (size == 1 || other.is_constant()) size = other;
  }
  return shape;
}

void same_shape(Symbols& symbols, const Type& x, const Type& expected) {
  const auto equal = [&](const Size& a, const Size& b) { return symbols.equal(a, b); };
  if (!std::ranges::equal(x.shape, expected.shape, equal))
    throw bad_input("{} should have the shape {}", x, expected.shape);
}

void stretches_to(Symbols& symbols, const Type& x, const Shape& shape) {
  bool fits = x.shape.size() <= shape.size();
  for (size_t i = 1; fits && i <= x.shape.size(); ++i) {
    const Size& size = x.shape[x.shape.size() - i];
    fits = size == 1 || symbols.equal(size, shape[shape.size() - i]);
  }
  if (!fits) throw bad_input("cannot broadcast {} to {}", x, shape);
}

void unrollable(int64_t count, std::string_view things) {
  constexpr int64_t most = 1 << 18;
  if (count > most) throw bad_input("it has {} {} to unroll: the limit is {}", count, things, most);
}

}  // namespace graft::check

namespace graft {

int normal_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    throw bad_input("the axis {} is out of range for a tensor with {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints normal_axes(Ints axes, int rank) {
  for (int64_t& axis : axes) axis = normal_axis(axis, rank);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end())
    throw bad_input("the axes {} name one twice", axes);
  return axes;
}

Index broadcast_index(const Shape& shape, const Index& index) {
  Index inner(index.end() - std::ssize(shape), index.end());
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] == 1) inner[i] = 0;
  return inner;
}

Ints broadcast_strides(const Ints& shape, size_t rank) {
  Ints strides = strides_of(shape);
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] == 1) strides[i] = 0;
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

}  // namespace graft
