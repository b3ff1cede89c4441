#include "codegen/simd/tailored/bytes.h"

#include <algorithm>
#include <numeric>

#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft::simd {
namespace {

Types as_sums(const Type& a, const Type& b) {
  return {{DType::i32, a.shape}, {DType::i32, b.shape}};
}

struct ByteMatMul {
  static Types infer(Symbols& symbols, const Type& a, const Type& b) {
    return MatMul::op.infer(symbols, {}, as_sums(a, b));
  }
  static Value decompose(Value a, Value b) {
    return matmul(cast(a, DType::i32), cast(b, DType::i32));
  }
};

struct ByteConv : Conv {
  int64_t fill;

  Types infer(Symbols& symbols, const Type& x, const Type& w) const {
    return Conv::op.infer(symbols, {strides, dilations, before, after, groups}, as_sums(x, w));
  }
  Value decompose(Value x, Value w) const {
    Shape leading = before, trailing = after;
    for (Shape* amounts : {&leading, &trailing}) amounts->insert(amounts->begin(), 2, 0);
    const Value padded = pad(x, scalar_like(x, static_cast<double>(fill)), leading, trailing);
    const Shape none(before.size(), 0);
    return conv(cast(padded, DType::i32), cast(w, DType::i32),
                {strides, dilations, none, none, groups});
  }
};

struct ColumnSums {
  int64_t axis;

  Type infer(Symbols& /*symbols*/, const Type& w) const { return {DType::i32, {w.dim(axis)}}; }
  void evaluate(const Tensor& w, const Tensor& result) const {
    const int64_t columns = result.count(), run = strides_of(w.shape())[axis];
    const auto* from = static_cast<const int8_t*>(w.data());
    auto* sums = static_cast<int32_t*>(result.data());
    std::fill_n(sums, columns, 0);
    for (const int8_t* end = from + w.count(); from != end;)
      for (int64_t column = 0; column < columns; ++column, from += run)
        sums[column] = std::accumulate(from, from + run, sums[column]);
  }
};

const Op column_sums = define_tailored<ColumnSums>("column_sums", Op::Kind::serial, "axis");

}  // namespace

const Op byte_matmul = define_tailored<ByteMatMul>("byte_matmul", Op::Kind::composite);
const Op byte_conv = define_tailored<ByteConv>("byte_conv", Op::Kind::composite, "strides",
                                               "dilations", "before", "after", "groups", "fill");

Value sums_by_column(Value weights, int64_t axis) {
  return apply_op(column_sums, {weights}, {axis});
}

}  // namespace graft::simd
