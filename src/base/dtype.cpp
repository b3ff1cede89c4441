#include "base/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace graft {
namespace {

struct Facts {
  std::string_view name;
  int bits;
};

constexpr std::array<Facts, 13> facts = {{{"bool", 8},
                                          {"i8", 8},
                                          {"i16", 16},
                                          {"i32", 32},
                                          {"i64", 64},
                                          {"u8", 8},
                                          {"u16", 16},
                                          {"u32", 32},
                                          {"u64", 64},
                                          {"f16", 16},
                                          {"bf16", 16},
                                          {"f32", 32},
                                          {"f64", 64}}};

/// A 16-bit float with the given number of fraction bits.
template <int Fraction>
struct Half {
  static constexpr int top = (1 << (15 - Fraction)) - 1;  // The exponent of infinity and NaN.
  static constexpr int bias = top / 2;
  static constexpr int infinity = top << Fraction;
  uint16_t word = 0;

  Half() = default;
  explicit Half(double x) : word((std::signbit(x) ? 0x8000 : 0) | magnitude(std::abs(x))) {}

  static int magnitude(double x) {
    if (std::isnan(x)) return infinity | 1 << (Fraction - 1);
    if (x >= std::ldexp(1.0, bias + 1)) return infinity;
    const int exponent = x == 0 ? 1 - bias : std::max(std::ilogb(x), 1 - bias);
    // The leading one, and any carry from rounding, add themselves to the exponent field.
    const auto digits = static_cast<int>(std::nearbyint(std::ldexp(x, Fraction - exponent)));
    return ((exponent + bias - 1) << Fraction) + digits;
  }

  explicit operator double() const {
    const int exponent = word >> Fraction & top;
    const int fraction = word & ((1 << Fraction) - 1);
    const int digits = exponent == 0 ? 2 * fraction : fraction + (1 << Fraction);
    const auto scale = std::bit_cast<double>(uint64_t(exponent - bias - Fraction + 1023) << 52);
    const double special = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    const double size = exponent == top ? special : digits * scale;
    return (word & 0x8000) != 0 ? -size : size;
  }
};

/// Any byte but 0 is true, which C++'s bool does not promise.
struct Boolean {
  uint8_t byte = 0;
};

template <class Visitor>
void with_storage(DType dtype, Visitor visit) {
  switch (dtype) {
    // clang-format off
    case DType::boolean: return visit(Boolean{});
    case DType::i8:      return visit(int8_t{});
    case DType::i16:     return visit(int16_t{});
    case DType::i32:     return visit(int32_t{});
    case DType::i64:     return visit(int64_t{});
    case DType::u8:      return visit(uint8_t{});
    case DType::u16:     return visit(uint16_t{});
    case DType::u32:     return visit(uint32_t{});
    case DType::u64:     return visit(uint64_t{});
    case DType::f16:     return visit(Half<10>{});
    case DType::bf16:    return visit(Half<7>{});
    case DType::f32:     return visit(float{});
    case DType::f64:     return visit(double{});
      // clang-format on
  }
}

template <class T>
constexpr bool is_whole = std::is_integral_v<T> || std::is_same_v<T, Wide>;

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<From, Boolean>) {
    return x.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<To, Boolean>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (is_whole<To> && !is_whole<From>) {
    using Limits = std::numeric_limits<std::conditional_t<std::is_same_v<To, Wide>, int64_t, To>>;
    const auto real = static_cast<double>(x);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<To>(real);
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<double>(x));
  } else {
    return static_cast<To>(x);
  }
}

template <class Number>
void read_as(DType dtype, const void* from, std::span<Number> to) {
  with_storage(dtype, [&](auto element) {
    for (size_t i = 0; i < to.size(); ++i) {
      std::memcpy(&element, static_cast<const char*>(from) + i * sizeof element, sizeof element);
      to[i] = convert<Number>(element);
    }
  });
}

template <class Number>
void write_as(DType dtype, void* to, std::span<const Number> from) {
  with_storage(dtype, [&](auto element) {
    for (size_t i = 0; i < from.size(); ++i) {
      element = convert<decltype(element)>(from[i]);
      std::memcpy(static_cast<char*>(to) + i * sizeof element, &element, sizeof element);
    }
  });
}

}  // namespace

std::string_view name(DType dtype) { return facts.at(static_cast<size_t>(dtype)).name; }
int bits(DType dtype) { return facts.at(static_cast<size_t>(dtype)).bits; }

std::span<const DType> all_dtypes() {
  static constexpr auto all = [] {
    std::array<DType, facts.size()> dtypes{};
    for (size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = static_cast<DType>(i);
    return dtypes;
  }();
  return all;
}

std::optional<DType> parse_dtype(std::string_view text) {
  for (const DType dtype : all_dtypes())
    if (name(dtype) == text) return dtype;
  return std::nullopt;
}

FloatFormat::FloatFormat(DType dtype) {
  const int exponent_bits = dtype == DType::f16 ? 5 : dtype == DType::f64 ? 11 : 8;
  const int top = (1 << (exponent_bits - 1)) - 1;
  epsilon = std::ldexp(1, exponent_bits + 1 - bits(dtype));
  least_normal = std::ldexp(1, 1 - top);
  greatest = std::ldexp(2 - epsilon, top);
}

Wide lowest(DType dtype) { return is_signed_integer(dtype) ? -highest(dtype) - 1 : 0; }

Wide highest(DType dtype) {
  if (dtype == DType::boolean) return 1;
  return (Wide{1} << (bits(dtype) - (is_signed_integer(dtype) ? 1 : 0))) - 1;
}

void read_elements(DType dtype, const void* from, std::span<double> to) {
  read_as(dtype, from, to);
}
void read_elements(DType dtype, const void* from, std::span<Wide> to) { read_as(dtype, from, to); }
void write_elements(DType dtype, void* to, std::span<const double> from) {
  write_as(dtype, to, from);
}
void write_elements(DType dtype, void* to, std::span<const Wide> from) {
  write_as(dtype, to, from);
}

}  // namespace graft
