#include "base/tensor.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/host_memory.h"

namespace graft {
namespace {

struct Axis {
  int64_t size, to, from;
};

/// The axes in the order in which `to` is laid out, with contiguous neighbours merged.
std::vector<Axis> walk_order(const Strided& to, const Strided& from, const Ints& shape) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] != 1) axes.push_back({shape[i], to.strides[i], from.strides[i]});
  std::stable_sort(axes.begin(), axes.end(), [](Axis a, Axis b) { return a.to > b.to; });
  std::vector<Axis> merged = {{1, 0, 0}, {1, 0, 0}};
  for (const Axis axis : axes) {
    Axis& outer = merged.back();
    if (outer.to == axis.to * axis.size && outer.from == axis.from * axis.size) {
      outer = {outer.size * axis.size, axis.to, axis.from};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

template <int64_t Bytes>
void copy_plane(char* to, const char* from, Axis rows, Axis cols) {
  if (cols.to == 1 && cols.from == 1) {
    for (int64_t r = 0; r < rows.size; ++r)
      std::memcpy(to + r * rows.to * Bytes, from + r * rows.from * Bytes, cols.size * Bytes);
    return;
  }
  constexpr int64_t tile = 16;  // A transposition then uses whole cache lines on both sides.
  for (int64_t r0 = 0; r0 < rows.size; r0 += tile)
    for (int64_t c0 = 0; c0 < cols.size; c0 += tile)
      for (int64_t r = r0; r < std::min(r0 + tile, rows.size); ++r)
        for (int64_t c = c0; c < std::min(c0 + tile, cols.size); ++c)
          std::memcpy(to + (r * rows.to + c * cols.to) * Bytes,
                      from + (r * rows.from + c * cols.from) * Bytes, Bytes);
}

template <int64_t Bytes>
void copy_axes(char* to, const char* from, std::span<const Axis> axes) {
  if (axes.size() == 2) return copy_plane<Bytes>(to, from, axes[0], axes[1]);
  for (int64_t i = 0; i < axes[0].size; ++i)
    copy_axes<Bytes>(to + i * axes[0].to * Bytes, from + i * axes[0].from * Bytes, axes.subspan(1));
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> shape) : Tensor(dtype, std::move(shape), nullptr) {
  std::shared_ptr<void> memory = allocate_host(bytes());
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, const void* data,
               std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      count_(count_of(shape_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape, std::shared_ptr<const Resident> elements)
    : Tensor(dtype, std::move(shape), nullptr) {
  resident_ = elements.get();
  owner_ = std::move(elements);
}

Tensor Tensor::to_host() const {
  if (resident_ == nullptr) return *this;
  Tensor copy(dtype_, shape_);
  resident_->download(copy.data(), bytes());
  return copy;
}

size_t Tensor::bytes() const { return static_cast<size_t>(ceil_div(count_ * bits(dtype_), 8)); }

int64_t count_of(const Ints& shape) {
  constexpr int64_t limit = int64_t{1} << 48;
  int64_t nonzero = 1;  // Strides must not overflow either, even if another size is 0.
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) throw bad_input("the shape {} has a negative size", shape);
    empty |= size == 0;
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(size, 1), &nonzero) || nonzero > limit)
      throw bad_input("the shape {} is too large: the limit is 2^48 elements", shape);
  }
  return empty ? 0 : nonzero;
}

Ints strides_of(const Ints& shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

std::string describe(const Tensor& tensor) {
  return sformat("{}{}", tensor.dtype(), tensor.shape());
}

Tensor reshaped(const Tensor& tensor, Ints shape) {
  GRAFT_ASSERT(count_of(shape) == tensor.count());
  return carve(tensor, 0, tensor.dtype(), std::move(shape));
}

Tensor cloned(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  if (copy.count() > 0) std::memcpy(copy.data(), tensor.data(), copy.bytes());
  return copy;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  if (dtype == tensor.dtype()) return cloned(tensor);
  Tensor result(dtype, tensor.shape());
  is_float(tensor.dtype()) ? assign(result, elements<double>(tensor))
                           : assign(result, elements<Wide>(tensor));
  return result;
}

Tensor carve(const Tensor& whole, size_t byte_offset, DType dtype, Ints shape) {
  return {dtype, std::move(shape), static_cast<char*>(whole.data()) + byte_offset, whole.owner()};
}

Ints integers(const Tensor& tensor) {
  const std::vector<Wide> wide = elements<Wide>(tensor);
  return {wide.begin(), wide.end()};
}

Tensor tensor_of(DType dtype, Ints shape, const std::vector<double>& numbers) {
  Tensor tensor(dtype, std::move(shape));
  GRAFT_ASSERT(std::cmp_equal(numbers.size(), tensor.count()));
  assign(tensor, numbers);
  return tensor;
}

Tensor tensor_of_integers(DType dtype, Ints shape, const Ints& numbers) {
  Tensor tensor(dtype, std::move(shape));
  GRAFT_ASSERT(std::cmp_equal(numbers.size(), tensor.count()));
  assign(tensor, std::vector<Wide>(numbers.begin(), numbers.end()));
  return tensor;
}

void copy_strided(const Strided& to, const Strided& from, const Ints& shape) {
  if (count_of(shape) == 0) return;
  std::vector<Axis> axes = walk_order(to, from, shape);
  if (axes.back().from != 1) {
    // Pair the axis that is contiguous in the source with the one that is in the target.
    const auto dense =
        std::find_if(axes.begin(), axes.end() - 1, [](Axis a) { return a.from == 1; });
    if (dense != axes.end() - 1) std::rotate(dense, dense + 1, axes.end() - 1);
  }
  const auto bytes = static_cast<int64_t>(element_bytes(to.tensor.dtype()));
  char* target = static_cast<char*>(to.tensor.data()) + to.offset * bytes;
  const char* source = static_cast<const char*>(from.tensor.data()) + from.offset * bytes;
  if (bytes == 1) copy_axes<1>(target, source, axes);
  if (bytes == 2) copy_axes<2>(target, source, axes);
  if (bytes == 4) copy_axes<4>(target, source, axes);
  if (bytes == 8) copy_axes<8>(target, source, axes);
}

bool advance(Ints& index, const Ints& shape) {
  for (size_t i = shape.size(); i-- > 0;) {
    if (++index[i] < shape[i]) return true;
    index[i] = 0;
  }
  return false;
}

}  // namespace graft
