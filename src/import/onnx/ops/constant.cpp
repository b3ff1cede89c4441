// Ops that make a tensor from attributes and sizes alone.
#include <cmath>

#include "import/onnx/ops/common.h"
#include "import/onnx/tensors.h"

namespace graft::onnx {
namespace {

Tensor constant(Call& c) {
  for (const std::string_view name : {"value_int", "value_ints", "value_float", "value_floats"})
    if (c.has(name)) return c.tensor(name);
  if (!c.has("value")) c.check_all_read();  // Names the kind of value that it has instead.
  return c.tensor("value");
}

Value constant_of_shape(Call& c) {
  const Value fill = c.has("value") ? reshape(c.graph().constant(c.tensor("value")), {})
                                    : scalar(c.graph(), DType::f32, 0);
  return broadcast(fill, c.sizes(0));
}

Value shape(Call& c) {
  const int64_t rank = c[0].rank();
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(c.integer("start", 0));
  const int64_t end = std::max(start, bound(c.integer("end", rank)));
  return sizes(c.graph(), dims(c[0], start, end), {end - start});
}

/// The input as a size, if it is one, even in the guise of a float.
std::optional<Size> whole_number(Call& c, size_t input) {
  const Value x = c.scalar(input);
  if (!is_float(x.dtype())) return c.size(input);
  constexpr int64_t exact = int64_t{1} << 24;
  if (x->is(op::cast) && !is_half(x.dtype()))
    if (const std::optional<Shape> known = known_sizes(x->operands[0]))
      if (c.symbols().less_equal(-exact, known->at(0)) && c.symbols().less(known->at(0), exact))
        return known->at(0);
  const double number = c.number(input);
  if (std::abs(number) < exact && number == std::floor(number)) return static_cast<int64_t>(number);
  return std::nullopt;
}

Size range_length(Call& c) {
  if (c.number(2) == 0) throw bad_input("its step is 0");
  const std::optional<Size> start = whole_number(c, 0);
  const std::optional<Size> limit = whole_number(c, 1);
  const std::optional<Size> step = whole_number(c, 2);
  if (start && limit && step)
    return c.symbols().max(-floor_div(*start - *limit, c.symbols().specialise(*step)), 0);

  double span = c.number(1) - c.number(0);
  if (c[0].dtype() != DType::f64) span = static_cast<float>(span);
  const double length = std::ceil(span / c.number(2));
  if (!(length < 0x1p62)) throw bad_input("it would have {} elements", length);
  return static_cast<int64_t>(std::max(length, 0.0));
}

Value range(Call& c) {
  c.ignore("stash_type");
  check::same_dtype(c[0].type(), c[1].type());
  const Value start = widened(c.scalar(0));
  const Value step = widened(c.scalar(2));
  Value result = cast(iota(c.graph(), range_length(c)), start.dtype());
  if (known_scalar(step) != 1) result = result * step;
  if (known_scalar(start) != 0) result = result + start;
  return cast(result, c[0].dtype());
}

Value eye_like(Call& c) {
  const Value x = c[0];
  if (x.rank() != 2) throw bad_input("it needs a matrix, not {}", x.type());
  const Value diagonal = size_value(c.graph(), c.integer("k", 0));
  return cast(equal(positions(x, 1) - positions(x, 0), diagonal),
              c.has("dtype") ? dtype_of(c.integer("dtype")) : x.dtype());
}

constexpr Translator table[] = {
    {"Constant", [](Call& c) { return c.graph().constant(constant(c)); }},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"Range", range},
    {"Shape", shape},
    {"Size", [](Call& c) { return size_value(c.graph(), c[0].type().count()); }},
};

}  // namespace

Translators constant_ops() { return table; }

}  // namespace graft::onnx
