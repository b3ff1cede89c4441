#include "ops/widening.h"

#include "ops/define.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

DType wide(DType dtype) { return is_half(dtype) ? DType::f32 : DType::i32; }

Type widened(const Types& results) {
  const DType dtype = results[0].dtype;
  if (dtype != DType::i16 && !is_half(dtype))
    throw bad_input("it needs operands of i16, f16 or bf16, not of {}", dtype);
  return {wide(dtype), results[0].shape};
}

Value widened(Value x) { return cast(x, wide(x.dtype())); }

struct WideningMatMul {
  static Type infer(Symbols& symbols, const Type& a, const Type& b) {
    return widened(MatMul::op.infer(symbols, {}, Types{a, b}));
  }
  static Value decompose(Value a, Value b) { return matmul(widened(a), widened(b)); }
};

struct WideningConv : Conv {
  Attrs attrs() const { return {strides, dilations, before, after, groups}; }
  Type infer(Symbols& symbols, const Type& x, const Type& w) const {
    return widened(Conv::op.infer(symbols, attrs(), Types{x, w}));
  }
  Value decompose(Value x, Value w) const { return conv(widened(x), widened(w), *this); }
};

}  // namespace

const Op op::widening_matmul = define<WideningMatMul>("widening_matmul", Op::Kind::composite);
const Op op::widening_conv = define<WideningConv>("widening_conv", Op::Kind::composite, "strides",
                                                  "dilations", "before", "after", "groups");

const Op* widening_form(const Op& op) {
  return &op == &MatMul::op ? &op::widening_matmul
         : &op == &Conv::op ? &op::widening_conv
                            : nullptr;
}

Value widening_matmul(Value a, Value b) {
  if (b.rank() == 1) return squeeze(widening_matmul(a, unsqueeze(b, {1})), {-1});
  if (a.rank() == 1) return squeeze(widening_matmul(unsqueeze(a, {0}), b), {-2});
  return apply_op(op::widening_matmul, broadcastable({a, b}, 2));
}

Value widening_conv(Value x, Value weights, const Conv& how) {
  return apply_op(op::widening_conv, {x, with_fixed_shape(weights)}, WideningConv{how}.attrs());
}

}  // namespace graft
