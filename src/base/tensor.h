// Working with host tensors.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "graft/tensor.h"

namespace graft {

using Ints = std::vector<int64_t>;
using NamedTensors = std::map<std::string, Tensor>;

/// What device buffers and host tensors are aligned to: a cache line, and the widest vector.
constexpr size_t alignment = 64;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// The number of elements. Refuses a negative size, and a count that overflows.
int64_t count_of(const Ints& shape);
/// Row-major strides, in elements.
Ints strides_of(const Ints& shape);

/// "f32[2,3]".
std::string describe(const Tensor& tensor);

inline std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

/// The same elements under another shape.
Tensor reshaped(const Tensor& tensor, Ints shape);
Tensor cloned(const Tensor& tensor);
/// A copy, as `write_elements` converts.
Tensor converted(const Tensor& tensor, DType dtype);
/// A tensor that lives in part of another's bytes.
Tensor carve(const Tensor& whole, size_t byte_offset, DType dtype, Ints shape);

/// Every element, as `double` or `Wide`.
template <class Number>
std::vector<Number> elements(const Tensor& tensor) {
  std::vector<Number> numbers(static_cast<size_t>(tensor.count()));
  read_elements(tensor.dtype(), tensor.data(), std::span<Number>(numbers));
  return numbers;
}

template <class Number>
void assign(const Tensor& tensor, const std::vector<Number>& numbers) {
  write_elements(tensor.dtype(), tensor.data(), std::span<const Number>(numbers));
}

Ints integers(const Tensor& tensor);
Tensor tensor_of(DType dtype, Ints shape, const std::vector<double>& numbers);
Tensor tensor_of_integers(DType dtype, Ints shape, const Ints& numbers);

/// A walk over a tensor's elements: the one at `index` is `offset + sum(index * strides)`.
struct Strided {
  const Tensor& tensor;
  Ints strides;
  int64_t offset = 0;
};

/// Copies the elements at every index of `shape`.
void copy_strided(const Strided& to, const Strided& from, const Ints& shape);

/// Steps a row-major index through `shape`. False once it has wrapped around.
bool advance(Ints& index, const Ints& shape);

}  // namespace graft
