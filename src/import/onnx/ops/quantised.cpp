// Quantising and dequantising, and products of quantised integers, which are exact.
#include "import/onnx/ops/quantised.h"

#include "import/onnx/ops/common.h"
#include "import/onnx/ops/window.h"
#include "import/onnx/tensors.h"
#include "ops/reduce.h"
#include "ops/widening.h"

namespace graft::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast to `x`.
Value parameter(Value given, Value x, int64_t axis, int64_t block = 0) {
  if (block > 0) {
    const int blocked = normal_axis(axis, x.rank());
    if (given.rank() != x.rank())
      throw bad_input("{} does not have a number for each block of {}", given.type(), x.type());
    given = slice(repeat_each(given, blocked, block), blocked, 0, x.dim(blocked));
  } else if (x.graph().symbols().equal(given.type().count(), 1)) {
    given = reshape(given, {});
  } else if (given.rank() == 1) {
    given = along(given, normal_axis(axis, x.rank()), x.rank());
  }
  given = broadcastable({given, x})[0];
  check::stretches_to(x.graph().symbols(), given.type(), x.shape());
  return given;
}

Value as_pairs(const Quantised& x) {
  if (x.numbers.dtype() != DType::i8 && x.numbers.dtype() != DType::u8)
    throw bad_input("it needs integers of 8 bits, not {}", x.numbers.type());
  return x.centred(DType::i16);
}

}  // namespace

Value Quantised::centred(DType dtype) const {
  if (!zero || known_scalar(zero) == 0) return cast(numbers, dtype);
  return cast(numbers, dtype) - cast(zero, dtype);
}

Value Quantised::real() const { return centred(widened(scale).dtype()) * widened(scale); }

Quantised quantised_input(Call& c, size_t numbers, size_t scale, size_t zero, int64_t axis) {
  const auto optional = [&](size_t input) {
    return c.has(input) ? parameter(c[input], c[numbers], axis) : Value();
  };
  return {c[numbers], parameter(c[scale], c[numbers], axis), optional(zero)};
}

Value quantise(Value x, Value scale, Value zero) {
  return cast(round(x / scale) + cast(zero, x.dtype()), zero.dtype());
}

Value quantise_as(Call& c, Value x, size_t scale, DType dtype) {
  return quantise(x, cast(c.scalar(scale), x.dtype()),
                  c.has(scale + 1) ? c.scalar(scale + 1) : scalar(c.graph(), dtype, 0));
}

Quantised quantise_dynamically(Value x) {
  check::floating(x.type());
  const Ints all = axes_between(0, x.rank());
  const Value low = minimum(reshape(min(x, all), {}), 0);
  const Value span = maximum(reshape(max(x, all), {}), 0) - low;
  const Value scale = select(equal(span, 0), 1, span / 255);
  const Value zero = cast(round(-low / scale), DType::u8);
  return {quantise(x, scale, zero), scale, zero};
}

Value integer_product(const Quantised& a, const Quantised& b) {
  return widening_matmul(as_pairs(a), as_pairs(b));
}

Value real_product(const Quantised& a, const Quantised& b) {
  return cast(integer_product(a, b), DType::f32) * (widened(a.scale) * widened(b.scale));
}

namespace {

DType type_attribute(Call& c, std::string_view name, DType fallback) {
  return c.integer(name, 0) != 0 ? dtype_of(c.integer(name)) : fallback;
}

Value linear_parameter(Call& c, size_t input) {
  return parameter(c[input], c[0], c.integer("axis", 1), c.integer("block_size", 0));
}

Value quantise_linear(Call& c) {
  c.ignore("saturate");  // It is about floats of 8 bits.
  const Value zero = c.has(2) ? linear_parameter(c, 2) : Value();
  const DType dtype = type_attribute(c, "output_dtype", zero ? zero.dtype() : DType::u8);
  if (!is_integer(dtype)) throw bad_input("it gives integers, not {}", dtype);
  const Value scale = linear_parameter(c, 1);
  const DType precision =
      type_attribute(c, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::f64);
  // The quotient is rounded to that precision before it is rounded to a whole number.
  const auto rounded = [&](Value x) { return widened(cast(x, precision)); };
  const Value whole = round(rounded(rounded(c[0]) / rounded(scale)));
  return cast(zero ? whole + cast(zero, whole.dtype()) : whole, dtype);
}

Value dequantise_linear(Call& c) {
  const DType dtype = type_attribute(c, "output_dtype", c[1].dtype());
  const Quantised x{c[0], cast(linear_parameter(c, 1), dtype),
                    c.has(2) ? linear_parameter(c, 2) : Value()};
  check::floating(x.scale.type());
  return cast(x.real(), dtype);
}

Quantised integer_input(Call& c, size_t numbers, size_t zero, int64_t axis) {
  return {c[numbers], {}, c.has(zero) ? parameter(c[zero], c[numbers], axis) : Value()};
}

Value integer_convolution(Call& c, const Quantised& x, const Quantised& w) {
  return widening_conv(as_pairs(x), as_pairs(w), conv_of(c, w.numbers));
}

Value linear_convolution(Call& c) {
  const Quantised x = quantised_input(c, 0, 1, 2, 1), w = quantised_input(c, 3, 4, 5, 0);
  const Value sums = with_bias(c, 8, integer_convolution(c, x, w));
  const Value scales =
      widened(x.scale) * widened(w.scale.rank() > 0 ? squeeze(w.scale, {1}) : w.scale);
  return quantise_as(c, cast(sums, DType::f32) * scales, 6, x.numbers.dtype());
}

Value linear_matmul(Call& c) {
  const Value y = real_product(quantised_input(c, 0, 1, 2, -2), quantised_input(c, 3, 4, 5));
  return quantise_as(c, y, 6, c[0].dtype());
}

Values dynamic_quantise(Call& c) {
  const Quantised y = quantise_dynamically(c[0]);
  return {y.numbers, y.scale, y.zero};
}

constexpr Translator table[] = {
    {"ConvInteger",
     [](Call& c) {
       return integer_convolution(c, integer_input(c, 0, 2, 1), integer_input(c, 1, 3, 0));
     }},
    {"DequantizeLinear", dequantise_linear},
    {"DynamicQuantizeLinear", dynamic_quantise},
    {"MatMulInteger",
     [](Call& c) {
       return integer_product(integer_input(c, 0, 2, -2), integer_input(c, 1, 3, -1));
     }},
    {"QLinearConv", linear_convolution},
    {"QLinearMatMul", linear_matmul},
    {"QuantizeLinear", quantise_linear},
    {"com.microsoft.DequantizeLinear", dequantise_linear},
    {"com.microsoft.QuantizeLinear", quantise_linear},
};

}  // namespace

Translators quantised_ops() { return table; }

}  // namespace graft::onnx
