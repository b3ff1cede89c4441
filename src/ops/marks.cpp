#include "ops/marks.h"

#include "ops/check.h"
#include "ops/define.h"

namespace graft {
namespace {

struct Apart {
  int64_t tag;

  static Type infer(Symbols& /*symbols*/, const Type& x) { return x; }
  static Value decompose(Value x) { return x; }
  static Value gradient(Value /*x*/, Value /*y*/, Value dy) { return dy; }
};

struct StopGradient {
  static Type infer(Symbols& /*symbols*/, const Type& x) { return x; }
  static Value decompose(Value x) { return x; }
  static Value gradient(Value /*x*/, Value /*y*/, Value /*dy*/) { return {}; }
};

struct LoopOp : Loop {
  static Types infer(Symbols& symbols, std::span<const Type> operands) {
    const size_t count = (operands.size() - 2) / 3;
    const std::span firsts = operands.subspan(1, count), nexts = operands.last(count);
    for (size_t i = 0; i < count; ++i) {
      check::same_dtype(nexts[i], firsts[i]);
      check::same_shape(symbols, nexts[i], firsts[i]);
    }
    return {firsts.begin(), firsts.end()};
  }
  static Values gradient(std::span<const Value> /*values*/) {
    throw bad_input("a traced while_loop has no gradient")
        .remedy("a Python loop of a fixed length, or no graft.jit");
  }
};

struct CarriedOp : Carried {
  Type infer(Symbols& /*symbols*/) const { return {dtype, shape}; }
};

OpTraits define_loop() {
  OpTraits op = define_mark<LoopOp>("loop", "number");
  op.is_mark = false;  // It is exported, and never decomposed.
  return op;
}

}  // namespace

const Op op::apart = define_mark<Apart>("apart", "tag");
const Op op::stop_gradient = define_mark<StopGradient>("stop_gradient");
const Op Loop::op = define_loop();
const Op Carried::op = define_mark<CarriedOp>("carried", "loop", "position", "shape", "dtype");

Value apart(Value x) { return apply_op(op::apart, {x}, {int64_t{0}}); }

Value distinct(Value x) {
  return x.graph().add(op::apart, {x}, {int64_t{x.graph().value_count()}});
}

Value stop_gradient(Value x) { return apply_op(op::stop_gradient, {x}); }

}  // namespace graft
