#include "array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "failure.h"

namespace graft::simnpu {
namespace {

constexpr float largest_half = 65504;

struct Boolean {
  uint8_t bits;

  explicit Boolean(double x) : bits(x != 0) {}
  explicit operator float() const { return bits != 0 ? 1 : 0; }
};

struct Half {
  uint16_t bits;

  explicit Half(float x) : bits(std::signbit(x) ? 0x8000 : 0) {
    const float size = std::abs(x);
    const auto wide = std::bit_cast<uint32_t>(size);
    if (std::isnan(x)) {
      bits |= 0x7e00;
    } else if (size < 0x1p-14F) {
      bits |= std::bit_cast<uint32_t>(size + 0.5F) & 0x7ff;  // The sum's last place is 2^-24.
    } else {
      bits |= std::min<uint32_t>((wide + 0xfff + (wide >> 13 & 1) - (112 << 23)) >> 13, 0x7c00);
    }
  }
  explicit operator float() const {
    const uint32_t size = bits & 0x7fff, bias = size < 0x7c00 ? 112 : 224;
    const float x = size < 0x400 ? static_cast<float>(size) * 0x1p-24F
                                 : std::bit_cast<float>((size << 13) + (bias << 23));
    return std::bit_cast<float>(std::bit_cast<uint32_t>(x) | uint32_t{bits} >> 15 << 31);
  }
};

struct BrainHalf {
  uint16_t bits;

  explicit BrainHalf(float x) {
    const auto wide = std::bit_cast<uint32_t>(x);
    bits = std::isnan(x) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Calls `use` with a pointer to the elements.
template <class Use>
auto with_elements(const Array& array, Use use) {
  auto as = [&]<class T>(std::type_identity<T>) { return use(reinterpret_cast<T*>(array.data)); };
  // clang-format off
  switch (array.dtype) {
    case GRAFT_BOOL: return as(std::type_identity<Boolean>());
    case GRAFT_I8:   return as(std::type_identity<int8_t>());
    case GRAFT_I16:  return as(std::type_identity<int16_t>());
    case GRAFT_I32:  return as(std::type_identity<int32_t>());
    case GRAFT_I64:  return as(std::type_identity<int64_t>());
    case GRAFT_U8:   return as(std::type_identity<uint8_t>());
    case GRAFT_U16:  return as(std::type_identity<uint16_t>());
    case GRAFT_U32:  return as(std::type_identity<uint32_t>());
    case GRAFT_U64:  return as(std::type_identity<uint64_t>());
    case GRAFT_F16:  return as(std::type_identity<Half>());
    case GRAFT_BF16: return as(std::type_identity<BrainHalf>());
    case GRAFT_F32:  return as(std::type_identity<float>());
    default:         violation("a kernel is given a type that the chip refuses");
  }
  // clang-format on
}

template <class T, class Number>
T converted(Number x, Overflow& overflow) {
  if constexpr (std::is_integral_v<T> && !std::is_integral_v<Number>) {
    using Limits = std::numeric_limits<T>;
    if (x >= static_cast<Number>(Limits::max())) return Limits::max();
    if (x <= static_cast<Number>(Limits::min())) return Limits::min();
    return std::isnan(x) ? 0 : static_cast<T>(x);
  } else if constexpr (std::is_same_v<T, Half>) {
    const auto wide = static_cast<float>(x);
    const bool is_held = overflow.saturates && std::isfinite(wide) && std::abs(wide) > largest_half;
    if (is_held) overflow.has_saturated = true;
    return Half(is_held ? std::clamp(wide, -largest_half, largest_half) : wide);
  } else {
    return static_cast<T>(x);
  }
}

}  // namespace

void check_type(graft_dtype dtype) {
  if (dtype == GRAFT_F64) throw Failure{GRAFT_REFUSED, "the chip has no fp64"};
  if (dtype > GRAFT_F64) throw Failure{GRAFT_REFUSED, "the chip lacks that type"};
}

int64_t count_of(const Ints& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

size_t Array::element_bytes() const {
  return with_elements(*this, []<class T>(T*) { return sizeof(T); });
}

template <class Number>
std::vector<Number> read(const Array& array) {
  std::vector<Number> numbers(array.count());
  with_elements(array, [&]<class T>(T* elements) {
    using Plain = std::conditional_t<std::is_class_v<T>, float, T>;
    for (Number& number : numbers) number = static_cast<Number>(static_cast<Plain>(*elements++));
  });
  return numbers;
}

template <class Number>
void write(const Array& array, const std::vector<Number>& numbers, Overflow& overflow) {
  with_elements(array, [&]<class T>(T* elements) {
    for (const Number number : numbers) *elements++ = converted<T>(number, overflow);
  });
}

template std::vector<double> read(const Array&);
template std::vector<float> read(const Array&);
template std::vector<int64_t> read(const Array&);
template void write(const Array&, const std::vector<double>&, Overflow&);
template void write(const Array&, const std::vector<float>&, Overflow&);
template void write(const Array&, const std::vector<int64_t>&, Overflow&);

View dense(const Ints& shape) {
  View view{shape, Ints(shape.size())};
  std::exclusive_scan(shape.rbegin(), shape.rend(), view.strides.rbegin(), int64_t{1},
                      std::multiplies());
  return view;
}

View stretched(const Ints& from, const Ints& to) {
  Ints strides = dense(from).strides;
  for (size_t axis = 0; axis < from.size(); ++axis)
    if (from[axis] == 1) strides[axis] = 0;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return {to, strides};
}

View part(const Ints& whole, const Ints& corner, const Ints& shape) {
  const Ints strides = dense(whole).strides;
  return {shape, strides,
          std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0})};
}

Lines::Lines(const Ints& shape, int64_t axis)
    : length(shape[axis]),
      stride(count_of({shape.begin() + axis + 1, shape.end()})),
      count(count_of({shape.begin(), shape.begin() + axis}) * stride) {}

}  // namespace graft::simnpu
