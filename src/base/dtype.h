// Facts about element types, and exact conversions between elements and wide numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "graft/tensor.h"

namespace graft {

/// Holds every value of every integer type.
__extension__ using Wide = __int128;

std::span<const DType> all_dtypes();
std::optional<DType> parse_dtype(std::string_view text);

inline bool is_float(DType dtype) { return dtype >= DType::f16; }
inline bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
inline bool is_signed_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::i64; }
inline bool is_unsigned_integer(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }
inline bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
inline size_t element_bytes(DType dtype) { return static_cast<size_t>(bits(dtype)) / 8; }

/// The range of an integer type, or of bool.
Wide lowest(DType dtype);
Wide highest(DType dtype);

struct FloatFormat {
  double epsilon, least_normal, greatest;

  explicit FloatFormat(DType dtype);
  double least() const { return least_normal * epsilon; }
};

// These take elements at any alignment. Floats round to nearest even, integers wrap, and a float
// becomes an integer by truncating and saturating, with NaN as 0.
void read_elements(DType dtype, const void* from, std::span<double> to);
void read_elements(DType dtype, const void* from, std::span<Wide> to);
void write_elements(DType dtype, void* to, std::span<const double> from);
void write_elements(DType dtype, void* to, std::span<const Wide> from);

}  // namespace graft
