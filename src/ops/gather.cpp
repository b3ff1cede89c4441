#include "ops/gather.h"

#include <cstring>
#include <numeric>

#include "ops/check.h"
#include "ops/define.h"
#include "ops/movement.h"
#include "ops/serial.h"

namespace graft {
namespace {

struct GatherOp : Gather {
  Type infer(Symbols& symbols, const Type& x, const Type& indices) const {
    check::axis_of(x, axis);
    if (!is_signed_integer(indices.dtype) || indices.rank() != x.rank())
      throw bad_input("the indices into {} must be signed integers of the same rank, not {}", x,
                      indices);
    Shape others = x.shape;
    others[axis] = 1;
    Type result{x.dtype, check::broadcast(symbols, others, indices.shape)};
    // A kernel clamps a bad index, which needs an element to clamp to.
    if (symbols.equal(x.dim(axis), 0) && !symbols.equal(result.count(), 0))
      throw bad_input("cannot pick from the empty axis {} of {}", axis, x);
    return result;
  }

  void evaluate(const Tensor& x, const Tensor& indices, const Tensor& result) const {
    const Ints picks = integers(indices);
    const Ints pick_strides = broadcast_strides(indices.shape(), x.shape().size());
    const Ints strides = broadcast_strides(x.shape(), x.shape().size());
    const int64_t size = x.shape()[axis];
    const size_t bytes = element_bytes(x.dtype());
    auto dot = [](const Ints& a, const Ints& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), int64_t{0});
    };
    char* out = static_cast<char*>(result.data());
    Ints at(x.shape().size(), 0);
    do {
      const int64_t pick = picks[dot(at, pick_strides)];
      if (pick < -size || pick >= size) throw out_of_range(pick, size);
      const int64_t from =
          dot(at, strides) + ((pick < 0 ? pick + size : pick) - at[axis]) * strides[axis];
      std::memcpy(out, static_cast<const char*>(x.data()) + from * bytes, bytes);
      out += bytes;
    } while (advance(at, result.shape()));
  }

  Values gradient(Value x, Value indices, Value y, Value dy) const {
    Shape shape = y.shape();
    shape[axis] = x.dim(axis);
    return {scatter(zeros(x, shape), indices, dy, axis, "add"), Value()};
  }
};

}  // namespace

const Op Gather::op = define<GatherOp>("gather", Op::Kind::gather, "axis");

bool picks_by_index(const Node& node) { return node.is(Gather::op) || node.is(Scatter::op); }

Error out_of_range(const Size& index, const Size& size) {
  return bad_input("the index {} is out of range for an axis of size {}", index, size)
      .remedy("check the values of the inputs");
}

Value gather(Value x, Value indices, int64_t axis) {
  return apply_op(Gather::op, {x, indices}, {int64_t{normal_axis(axis, x.rank())}});
}

Value take(Value x, Value indices, int64_t axis) {
  axis = normal_axis(axis, x.rank());
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());

  const std::optional<Shape> known = known_sizes(indices);
  if (known && known->size() == 1) {
    Symbols& symbols = x.graph().symbols();
    const Size& pick = known->front();
    if (symbols.less(pick, -x.dim(axis)) || symbols.less_equal(x.dim(axis), pick))
      throw out_of_range(pick, x.dim(axis));
    return reshape(slice(x, axis, symbols.less(pick, 0) ? pick + x.dim(axis) : pick, 1), shape);
  }
  Shape lined_up(x.shape().size(), 1);
  lined_up[axis] = indices.type().count();
  return reshape(gather(x, reshape(indices, lined_up), axis), shape);
}

}  // namespace graft
