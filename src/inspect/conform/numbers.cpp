#include "inspect/conform/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/hash.h"

namespace graft::conform {
namespace {

/// The standard library's distributions differ from one implementation to the next.
class Random {
 public:
  explicit Random(uint64_t seed) : seed_(hash_mix(seed, 0)) {}

  uint64_t bits() { return hash_mix(seed_, ++count_); }
  int64_t whole(int64_t first, int64_t end) {
    return first + static_cast<int64_t>(bits() % static_cast<uint64_t>(end - first));
  }
  double real(double low, double high) {
    return low + (high - low) * 0x1p-53 * static_cast<double>(bits() >> 11);
  }

 private:
  uint64_t seed_, count_ = 0;
};

template <class Draw>
Tensor drawn(DType dtype, const Ints& shape, Draw draw) {
  Tensor tensor(dtype, shape);
  std::vector<decltype(draw())> numbers(tensor.count());
  std::ranges::generate(numbers, draw);
  assign(tensor, numbers);
  return tensor;
}

Tensor boxes(DType dtype, const Ints& shape, Random& random) {
  Tensor tensor = drawn(dtype, shape, [&] { return std::floor(random.real(1, 9)); });
  std::vector<double> corners = elements<double>(tensor);
  for (size_t i = 0; i < corners.size(); ++i)
    if (i % 4 >= 2) corners[i] += corners[i - 2];
  assign(tensor, corners);
  return tensor;
}

Tensor special_floats(DType dtype) {
  const FloatFormat format(dtype);
  // clang-format off
  const std::vector<double> numbers = {
      0, -0.0, NAN, HUGE_VAL, -HUGE_VAL, format.greatest, -format.greatest,
      format.least_normal, format.least(), -5 * format.least(), 1 + format.epsilon,
      1, -1, 2, -3, 0.5, -0.5, 1.5, -2.5,           // Ties, and exponents that are special.
      88.5, 90, -100,                               // Near the limits of exp.
      127.5, -129, 256, 65519, 65520, 0x1p23 + 1,   // Near those of other types.
      0x1p31, -0x1p31, 0x1p63, 0x1p64};
  // clang-format on
  return tensor_of(dtype, {std::ssize(numbers)}, numbers);
}

Tensor special_integers(DType dtype) {
  if (dtype == DType::boolean) return tensor_of(dtype, {2}, {0, 1});
  const Wide low = lowest(dtype), high = highest(dtype), width = bits(dtype);
  const std::vector<Wide> numbers = {
      low, high, -1, 0,         low + 1, high - 1,  high / 2 + 1, 1,
      2,   -3,   7,  width - 1, width,   width + 1, 2049,         (1 << 24) + 1};
  Tensor tensor(dtype, {std::ssize(numbers)});
  assign(tensor, numbers);
  return tensor;
}

/// The first five are the ones to sprinkle.
Tensor specials(DType dtype) {
  return is_float(dtype) ? special_floats(dtype) : special_integers(dtype);
}

Tensor of_every_magnitude(DType dtype, const Ints& shape, Random& random) {
  if (dtype == DType::boolean) return integers_in(dtype, shape, 0, 2, random.bits());
  if (!is_float(dtype))
    return drawn(dtype, shape, [&] {
      const auto number = static_cast<int64_t>(random.bits());
      return Wide{number >> random.whole(64 - bits(dtype), 64)};
    });
  // Most functions do all that is interesting within a few powers of two.
  const int widest = std::ilogb(FloatFormat(dtype).greatest);
  return drawn(dtype, shape, [&] {
    const int reach = random.bits() % 4 == 0 ? widest : 7;
    const auto exponent = static_cast<int>(random.whole(-reach, reach));
    return std::ldexp(random.real(-2, 2), exponent);
  });
}

void copy_element(const Tensor& to, int64_t position, const Tensor& from, int64_t source) {
  const size_t bytes = element_bytes(to.dtype());
  std::memcpy(static_cast<char*>(to.data()) + position * bytes,
              static_cast<const char*>(from.data()) + source * bytes, bytes);
}

}  // namespace

Tensor integers_in(DType dtype, const Ints& shape, int64_t first, int64_t end, uint64_t seed) {
  Random random(seed);
  return drawn(dtype, shape, [&] { return Wide{random.whole(first, end)}; });
}

Tensor ordinary(DType dtype, const Ints& shape, Spread spread, uint64_t seed) {
  if (dtype == DType::boolean) return integers_in(dtype, shape, 0, 2, seed);
  if (!is_float(dtype)) {
    const int64_t reach = spread == Spread::large ? 127 : 9;
    const int64_t first = spread == Spread::positive ? 1 : is_signed_integer(dtype) ? -reach : 0;
    return integers_in(dtype, shape, first, reach + 1, seed);
  }
  Random random(seed);
  if (spread == Spread::boxes) return boxes(dtype, shape, random);
  const double reach = spread == Spread::large ? 200 : spread == Spread::small ? 0.25 : 2;
  const double low = spread == Spread::positive ? 0.1 : -reach;
  return drawn(dtype, shape, [&] { return random.real(low, reach); });
}

void fill_with_extremes(const std::vector<Tensor>& tensors, uint64_t seed) {
  int64_t combinations = 1;
  for (const Tensor& tensor : tensors) combinations *= specials(tensor.dtype()).count();
  Random random(seed);
  for (int64_t period = 1; const Tensor& tensor : tensors) {
    const Tensor special = specials(tensor.dtype());
    const Tensor rest = of_every_magnitude(tensor.dtype(), tensor.shape(), random);
    for (int64_t i = 0; i < tensor.count(); ++i)
      i < combinations ? copy_element(tensor, i, special, i / period % special.count())
                       : copy_element(tensor, i, rest, i);
    period *= special.count();
  }
}

void sprinkle(const Tensor& tensor, uint64_t seed) {
  const Tensor special = specials(tensor.dtype());
  Random random(seed);
  for (int64_t i = 0; i < 10 && tensor.count() > 0; ++i)
    copy_element(tensor, random.whole(0, tensor.count()), special, i % 5 % special.count());
}

}  // namespace graft::conform
