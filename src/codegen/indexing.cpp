#include "codegen/indexing.h"

#include "ops/custom.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace graft {

Index loop_index(const Shape& shape, std::string_view prefix) {
  Index index;
  for (const Size& size : shape)
    index.push_back(size == 1 ? Size(0) : Size::index(sformat("{}{}", prefix, index.size()), size));
  return index;
}

Shape pick(const Shape& shape, const Ints& axes) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(shape[axis]);
  return sizes;
}

void spread_over(Index& index, const Shape& shape, const Ints& axes, const Size& flat) {
  const Index parts = unflatten(flat, pick(shape, axes));
  for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = parts[i];
}

bool is_anchor(const Node& node) {
  return node.is(Op::Kind::contraction) || node.is(Op::Kind::serial) ||
         node.is(Op::Kind::composite) || node.is(Op::Kind::collective);
}

bool owns_its_results(const Node& anchor) {
  return anchor.is(Op::Kind::serial) || anchor.op->is_update || is_custom(*anchor.op) ||
         anchor.types.size() > 1;
}

bool is_view(const Node& node) {
  return node.is(op::copy) || (node.is(Op::Kind::movement) && node.operands.size() == 1);
}

std::optional<Address> address_of(Value value, Index index,
                                  const std::function<bool(Value)>& is_stored) {
  for (; !is_stored(value); value = value->operands[0]) {
    if (!is_view(value.node())) return std::nullopt;
    if (value->op->locate != nullptr) index = value->op->locate(value.node(), index)[0].index;
  }
  return Address{value, value.type().offset(index)};
}

std::optional<Size> stride_along(const Size& offset, const Size& variable) {
  if (!offset.mentions(variable)) return 0;
  const Size start = offset.substitute(variable, 0);
  const Size stride = offset.substitute(variable, 1) - start;
  return offset == start + stride * variable ? std::optional(stride) : std::nullopt;
}

Index follow(const Node& node, Index leader) {
  if (node.op->relocate != nullptr) return node.op->relocate(node, leader);
  if (node.is(Op::Kind::reduce))
    for (const int64_t axis : node.as<Reduce>().axes) leader[axis] = 0;
  return leader;
}

bool is_literal(Value value) { return constant_of(value) != nullptr && value.type().count() == 1; }

}  // namespace graft
