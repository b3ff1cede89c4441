// The elementwise primitives.
#pragma once

#include <span>
#include <string_view>

#include "ops/apply.h"

namespace graft {

/// All that is particular to an elementwise primitive.
struct Pointwise {
  enum class Signature {
    unary,
    binary,
    comparison,  ///< Two operands, and a boolean result.
    selection,   ///< A boolean, and two operands.
    conversion,  ///< One operand. The attribute is the result's type.
  };

  /// One kind of element. A null `evaluate` refuses that kind.
  template <class Number>
  struct Meaning {
    Number (*evaluate)(Number a, Number b, Number c) = nullptr;
    /// In the language of the kernels' preludes: `$a`, `$b` and `$c` are the operands, and `$T`
    /// is the last one's type.
    std::string_view code;
  };

  Signature signature;
  Meaning<double> real;
  /// For integers and booleans. The result wraps around when it is stored.
  Meaning<Wide> whole;
  /// Set if shape arithmetic uses it.
  Size (*on_sizes)(Symbols&, std::span<const Size>) = nullptr;
  /// Whether kernels may be off by a few units in the last place.
  bool is_approximate = false;
};

namespace op {
/// The identity. With a layout on its result, it is a conversion.
extern const Op copy;
extern const Op cast, neg, abs, sqrt, exp, log, erf, tanh, sin, cos, floor, ceil, round;
extern const Op add, sub, mul, div, rem, pow, maximum, minimum, bit_and, bit_or, bit_xor;
/// The angle of the point (second, first), as in C.
extern const Op atan2;
/// By a negative amount, or one past the width, every bit is shifted out. To the right, a signed
/// integer keeps its sign.
extern const Op shift_left, shift_right;
/// The same bits, as another type of the same width.
extern const Op bitcast;
extern const Op equal, less, less_equal, select;
}  // namespace op

/// Makes a literal 1 of each symbolic size that is 1 and has to stretch. The last `skip` axes do
/// not take part.
Values broadcastable(Values operands, int skip = 0);
/// Applies an elementwise op, primitive or composite, with NumPy's broadcasting.
Value elementwise(const Op& op, Values operands, Attrs attrs = {});

/// To an integer, a float is truncated and saturated, and NaN is 0.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

inline Value operator-(Value x) { return elementwise(op::neg, {x}); }
inline Value abs(Value x) { return elementwise(op::abs, {x}); }
inline Value sqrt(Value x) { return elementwise(op::sqrt, {x}); }
inline Value exp(Value x) { return elementwise(op::exp, {x}); }
inline Value log(Value x) { return elementwise(op::log, {x}); }
inline Value erf(Value x) { return elementwise(op::erf, {x}); }
inline Value tanh(Value x) { return elementwise(op::tanh, {x}); }
inline Value sin(Value x) { return elementwise(op::sin, {x}); }
inline Value cos(Value x) { return elementwise(op::cos, {x}); }
inline Value ceil(Value x) { return elementwise(op::ceil, {x}); }
inline Value round(Value x) { return elementwise(op::round, {x}); }
inline Value floor(Value x) { return elementwise(op::floor, {x}); }

/// An operand that may be a plain number, which takes the other operand's type.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  Value beside(const Operand& other) const {
    return value_ ? value_ : scalar_like(other.value_, number_);
  }

 private:
  Value value_;
  double number_ = 0;
};

inline Value binary(const Op& op, const Operand& a, const Operand& b) {
  return elementwise(op, {a.beside(b), b.beside(a)});
}

inline Value operator+(Operand a, Operand b) { return binary(op::add, a, b); }
inline Value operator-(Operand a, Operand b) { return binary(op::sub, a, b); }
inline Value operator*(Operand a, Operand b) { return binary(op::mul, a, b); }
/// Integers divide as in C, except that dividing by zero gives zero.
inline Value operator/(Operand a, Operand b) { return binary(op::div, a, b); }
/// Has the sign of `a`, as in C.
inline Value operator%(Operand a, Operand b) { return binary(op::rem, a, b); }
inline Value operator&(Operand a, Operand b) { return binary(op::bit_and, a, b); }
inline Value operator|(Operand a, Operand b) { return binary(op::bit_or, a, b); }
inline Value operator^(Operand a, Operand b) { return binary(op::bit_xor, a, b); }
inline Value operator<<(Operand a, Operand b) { return binary(op::shift_left, a, b); }
inline Value operator>>(Operand a, Operand b) { return binary(op::shift_right, a, b); }
inline Value atan2(Operand a, Operand b) { return binary(op::atan2, a, b); }
/// Flips every bit; for a boolean, "not".
Value operator~(Value x);
inline Value pow(Operand a, Operand b) { return binary(op::pow, a, b); }
/// NaN if either is.
inline Value maximum(Operand a, Operand b) { return binary(op::maximum, a, b); }
inline Value minimum(Operand a, Operand b) { return binary(op::minimum, a, b); }
inline Value equal(Operand a, Operand b) { return binary(op::equal, a, b); }
inline Value less(Operand a, Operand b) { return binary(op::less, a, b); }
inline Value less_equal(Operand a, Operand b) { return binary(op::less_equal, a, b); }
inline Value is_nan(Value x) { return ~equal(x, x); }

inline Value select(Value condition, Operand yes, Operand no) {
  return elementwise(op::select, {condition, yes.beside(no), no.beside(yes)});
}

}  // namespace graft
