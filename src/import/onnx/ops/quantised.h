// The steps that quantised ops are made of.
#pragma once

#include "import/onnx/call.h"

namespace graft::onnx {

/// Integers that stand for `(numbers - zero) * scale`. The last two broadcast to the first.
struct Quantised {
  Value numbers, scale;
  Value zero;  ///< May be null.

  /// Without the scale, as `dtype`.
  Value centred(DType dtype) const;
  /// In the type of the scale, or in f32 if that is a half.
  Value real() const;
};

/// Three inputs. A list of scales or zero points runs along `axis`.
Quantised quantised_input(Call& c, size_t numbers, size_t scale, size_t zero, int64_t axis = -1);
/// Rounds to even, and saturates. `zero` has the result's type.
Value quantise(Value x, Value scale, Value zero);
/// The same, by this input and the next. Without that one, the zero point is 0 as `dtype`.
Value quantise_as(Call& c, Value x, size_t scale, DType dtype);
/// To u8, over the range of `x` and 0.
Quantised quantise_dynamically(Value x);
/// The matrix product of the centred numbers, which must be bytes, as i32.
Value integer_product(const Quantised& a, const Quantised& b);
/// The same with the scales, as f32.
Value real_product(const Quantised& a, const Quantised& b);

}  // namespace graft::onnx
