#include "codegen/scalars.h"

#include <cmath>

#include "codegen/source.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

std::string spell(Wide number) {
  if (number == INT64_MIN) return sformat("({} - 1)", INT64_MIN + 1);
  return sformat("{}{}", number, number > INT64_MAX ? "u" : "");
}

std::string spell(double number, DType dtype) {
  if (std::isnan(number)) return "GK_NAN";
  if (std::isinf(number)) return number < 0 ? "-GK_INFINITY" : "GK_INFINITY";
  return dtype == DType::f64 ? sformat("{:.16e}", number) : sformat("{:.8e}f", number);
}

}  // namespace

const std::string_view element_primitives =
#include "elements.c.inc"
    ;

std::string stored_type(DType dtype) {
  if (dtype == DType::boolean) return "u8";
  return is_half(dtype) ? "u16" : std::string(name(dtype));
}

std::string register_type(DType dtype) {
  if (dtype == DType::boolean) return "i32";
  return is_half(dtype) ? "f32" : std::string(name(dtype));
}

std::string from_stored(DType dtype, const std::string& vector) {
  if (stored_type(dtype) == register_type(dtype)) return vector;
  return sformat("gk_from_{}({})", dtype, vector);
}

std::string to_stored(DType dtype, const std::string& vector) {
  if (stored_type(dtype) == register_type(dtype)) return vector;
  return sformat("gk_to_{}({})", dtype, vector);
}

std::string literal(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const std::string number =
      is_float(dtype) ? spell(elements<double>(tensor)[0], dtype)
                      : spell(elements<Wide>(tensor)[0] * (dtype == DType::boolean ? -1 : 1));
  return sformat("gk_splat({}, {})", register_type(dtype), number);
}

std::string truncated(const std::string& vector, DType to) {
  return sformat("gk_truncate_small({}, {}, {})", vector, spell(lowest(to)), spell(highest(to)));
}

std::string converted(const std::string& vector, DType from, DType to) {
  if (to == DType::boolean) return sformat("gk_mask({} != 0)", vector);
  // Compilers convert between floats and narrower integers one lane at a time.
  if (register_type(from) == "f32" && bits(to) < 32 && !is_float(to))
    return sformat("gk_convert({}, {})", to, truncated(vector, to));
  if (is_float(from) && !is_float(to))
    return sformat("gk_truncate({}, {}, {}, {}, {})", to, vector, spell(lowest(to)),
                   spell(highest(to)), sformat("0x1p{}f", bits(to) - is_signed_integer(to)));
  if ((from == DType::u8 || from == DType::i8) && bits(to) >= 32)
    return converted(sformat("gk_widen_{}({})", from, vector), DType::i32, to);
  const std::string sign = from == DType::boolean ? "-" : "";
  return from_stored(
      to, to_stored(to, sformat("gk_convert({}, {}{})", register_type(to), sign, vector)));
}

std::string reinterpreted(const std::string& vector, DType from, DType to) {
  return from_stored(to, sformat("gk_bits({}, {})", stored_type(to), to_stored(from, vector)));
}

std::string applied(const Op& op, DType dtype, std::vector<std::string> operands) {
  const Pointwise& meaning = *op.pointwise;
  // Arithmetic and ordering see a boolean as 0 or 1. Bitwise ops work on the masks as they are.
  const bool as_numbers = dtype == DType::boolean && meaning.real.evaluate != nullptr &&
                          meaning.signature != Pointwise::Signature::selection;
  if (as_numbers)
    for (std::string& operand : operands) operand = sformat("(-{})", operand);
  operands.resize(3);
  const std::string code = fill(
      is_float(dtype) ? meaning.real.code : meaning.whole.code,
      {{"a", operands[0]}, {"b", operands[1]}, {"c", operands[2]}, {"T", register_type(dtype)}});
  return as_numbers ? sformat("gk_mask(({}) != 0)", code) : code;
}

}  // namespace graft
