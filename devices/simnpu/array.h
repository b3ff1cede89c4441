// The interpreter's tensors, and walks over them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "graft/plugin.h"

namespace graft::simnpu {

using Ints = std::vector<int64_t>;

/// Refuses a type that no array on the chip can have.
void check_type(graft_dtype dtype);

int64_t count_of(const Ints& shape);

/// Row-major.
struct Array {
  graft_dtype dtype;
  Ints shape;
  std::byte* data = nullptr;

  bool is_float() const { return dtype >= GRAFT_F16; }
  int64_t count() const { return count_of(shape); }
  size_t element_bytes() const;
  size_t bytes() const { return count() * element_bytes(); }
  bool operator==(const Array&) const = default;
};

// `Number` is double, float or int64_t.
template <class Number>
std::vector<Number> read(const Array& array);
/// The chip's mode, and its flag.
struct Overflow {
  bool saturates;
  std::atomic<bool> has_saturated = false;
};

/// Integers wrap, and a float becomes one by truncating and saturating. If the chip saturates, a
/// finite number stays finite in fp16.
template <class Number>
void write(const Array& array, const std::vector<Number>& numbers, Overflow& overflow);

/// The element at an index of `shape` lies at `start + sum(index * strides)`.
struct View {
  Ints shape, strides;
  int64_t start = 0;
};

View dense(const Ints& shape);
/// A dense array of shape `from`, broadcast.
View stretched(const Ints& from, const Ints& to);
/// The part of a dense array that has this shape and begins at this index.
View part(const Ints& whole, const Ints& corner, const Ints& shape);

/// Calls `visit(position, offset)` for each element, where positions count in row-major order.
template <class Visit>
void walk(const View& view, Visit visit) {
  const auto& [shape, strides, start] = view;
  const int64_t count = count_of(shape), length = shape.empty() ? 1 : shape.back();
  const int64_t step = shape.empty() ? 0 : strides.back();
  Ints index(shape.size());
  for (int64_t position = 0, offset = start; position < count; position += length) {
    for (int64_t i = 0; i < length; ++i) visit(position + i, offset + i * step);
    for (int64_t axis = std::ssize(shape) - 2; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

template <class Number>
std::vector<Number> viewed(const std::vector<Number>& numbers, const View& view) {
  std::vector<Number> result(count_of(view.shape));
  walk(view, [&](int64_t position, int64_t offset) { result[position] = numbers[offset]; });
  return result;
}

/// Broadcast to `shape`.
template <class Number>
std::vector<Number> read(const Array& array, const Ints& shape) {
  if (array.count() == count_of(shape)) return read<Number>(array);
  if (array.count() == 1) return std::vector(count_of(shape), read<Number>(array)[0]);
  return viewed(read<Number>(array), stretched(array.shape, shape));
}

/// Copies single elements between two arrays.
class Mover {
 public:
  Mover(std::byte* to, const std::byte* from, size_t bytes) : to_(to), from_(from), bytes_(bytes) {}
  Mover(const Array& to, const Array& from) : Mover(to.data, from.data, to.element_bytes()) {}

  void operator()(int64_t to, int64_t from) const {
    // A constant size makes it one instruction, and these two are nearly all.
    if (bytes_ == 4) return move(to, from, 4);
    bytes_ == 2 ? move(to, from, 2) : move(to, from, bytes_);
  }

 private:
  void move(int64_t to, int64_t from, size_t bytes) const {
    std::memcpy(to_ + to * bytes, from_ + from * bytes, bytes);
  }

  std::byte* to_;
  const std::byte* from_;
  size_t bytes_;
};

/// An array, as lines along one axis.
struct Lines {
  Lines(const Ints& shape, int64_t axis);
  int64_t at(int64_t line, int64_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  int64_t length, stride, count;
};

}  // namespace graft::simnpu
