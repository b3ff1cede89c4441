// Ops that make a tensor from attributes and sizes.
#include "import/paddle/ops/common.h"

namespace graft::paddle {
namespace {

/// As i64 or f64.
Value constant(Call& c) { return c.graph().constant(c.tensor("value")); }

Value filled(Call& c, Value number, const Shape& shape) {
  return broadcast(cast(number, result_type(c, number.dtype())), shape);
}

Value full(Call& c) { return filled(c, constant(c), shape_of(c.integers("shape"))); }

Value full_like(Call& c) {
  return broadcast(cast(c.scalar(1), result_type(c, c[0].dtype())), c[0].shape());
}

Value full_by_batch(Call& c) {
  c.ignore("str_value");
  Shape shape = shape_of(c.integers("shape"));
  shape[normal_axis(c.integer("output_dim_idx"), static_cast<int>(shape.size()))] =
      c[0].dim(normal_axis(c.integer("input_dim_idx"), c[0].rank()));
  return filled(c, constant(c), shape);
}

/// In place, it has an operand to overwrite.
Value assigned_values(Call& c) {
  c.ignore(0);
  return listed_values(c, result_type(c, DType::f32));
}

Value range(Call& c) {
  const DType dtype = result_type(c, c[0].dtype());
  return as_onnx(c, "Range", c.once([&] {
    return Values{cast(c.scalar(0), dtype), cast(c.scalar(1), dtype), cast(c.scalar(2), dtype)};
  }));
}

Value evenly_spaced(Call& c) {
  const DType dtype = result_type(c, DType::f32);
  const DType real = dtype == DType::f64 ? dtype : DType::f32;
  const Size count = c.size(2);
  const Value start = cast(c.scalar(0), real), stop = cast(c.scalar(1), real);
  const Value step = (stop - start) / maximum(size_value(c.graph(), count - 1, real), 1);
  return cast(start + cast(iota(c.graph(), count), real) * step, dtype);
}

Value identity_matrix(Call& c) {
  const int64_t rows = integer_at(c, 0), columns = integer_at(c, 1);
  const Value ones =
      equal(unsqueeze(iota(c.graph(), rows), {1}), iota(c.graph(), columns < 0 ? rows : columns));
  return cast(ones, result_type(c, DType::f32));
}

// clang-format off
constexpr Row table[] = {
    {"graft.constant",   constant},
    {"full",             full},
    {"full_int_array",   [](Call& c) { return cast(constant(c), result_type(c, DType::i64)); }},
    {"full_with_tensor", [](Call& c) { return filled(c, c.scalar(0), sizes_at(c, 1)); },
                         "fill_constant: ValueTensor|str_value|value ShapeTensor|ShapeTensorList[]|shape"},
    {"full_like",        full_like, "fill_any_like: X value"},
    {"full_batch_size_like", full_by_batch, "fill_constant_batch_size_like: Input"},
    {"assign_value",     assigned_values, ""},
    {"arange",           range,           "range: Start End Step"},
    {"linspace",         evenly_spaced,   "Start Stop Num"},
    {"eye",              identity_matrix, "num_rows num_columns"},
    {"shape",            [](Call& c) { return cast(like<"Shape">(c), DType::i32); }, "Input"},
    {"shape64",          like<"Shape">},
    {"numel",            like<"Size">, "size: Input"},
};
// clang-format on

}  // namespace

Rows creation_ops() { return table; }

}  // namespace graft::paddle
