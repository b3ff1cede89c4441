#include "compile/select/grain.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "ops/reduce.h"

namespace graft {
namespace {

/// -1 if no axis has more than one element.
int grain_of(const Shape& shape, const Layout& layout) {
  Ints axes = layout.order(static_cast<int>(shape.size()));
  for (const Layout::Block& block : layout.blocks()) axes.push_back(block.axis);
  const auto found =
      std::find_if(axes.rbegin(), axes.rend(), [&](auto i) { return shape[i] != 1; });
  return found == axes.rend() ? -1 : static_cast<int>(*found);
}

Layout after_movement(const Node& node, const Layout& operand) {
  const int grain = node.operands.empty() ? -1 : grain_of(node.operands[0].shape(), operand);
  if (grain < 0) return {};
  const int rank = node.type().rank();
  const Index index = loop_index(node.type().shape);
  const Size from = node.op->locate(node, index)[0].index[grain];
  // Of windows, the position is a longer walk than the tap.
  int found = -1;
  for (int axis = 0; axis < rank; ++axis)
    if (from.mentions(index[axis]) && (found < 0 || node.op->relocate != nullptr)) found = axis;
  if (found < 0 || found == grain_of(node.type().shape, {})) return {};
  return Layout::with_innermost(found, rank);
}

}  // namespace

Layout layout_after(const Node& node, const Layout& operand) {
  if (node.is(Op::Kind::movement)) return after_movement(node, operand);
  // A block of a reduced axis would be nearly all padding.
  if (node.is(Op::Kind::reduce))
    for (const Layout::Block& block : operand.blocks())
      if (node.type().dim(block.axis) == 1) return {};
  return operand;
}

bool keeps_grain(const Node& node, const Layout& operand, const Layout& result) {
  const Shape& shape = node.type().shape;
  const int grain = grain_of(shape, result);
  if (grain == grain_of(shape, layout_after(node, operand)) || node.operands.empty()) return true;
  if (!node.is(Op::Kind::movement)) return false;
  // Along an axis that it broadcasts, it reads one element.
  const Index index = loop_index(shape);
  const Index from = node.op->locate(node, index)[0].index;
  return std::ranges::none_of(from, [&](const Size& i) { return i.mentions(index[grain]); });
}

bool have_same_bytes(const Type& a, const Type& b) {
  const Index index = loop_index(a.shape);
  return a.dtype == b.dtype && a.bytes() == b.bytes() && a.offset(index) == b.offset(index);
}

}  // namespace graft
