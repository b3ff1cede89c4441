#include "compile/layouts.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "ops/elementwise.h"
#include "transform/fold.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

Value converted(Value value, const Layout& layout) {
  if (value.type().layout == layout) return value;
  return value.graph().add(op::copy, {value}, {}, {{value.dtype(), value.shape(), layout}});
}

/// The innermost axis that has more than one element; -1 if none has.
int dense_axis(const Type& type) {
  const Ints order = type.layout.order(type.rank());
  const auto found =
      std::find_if(order.rbegin(), order.rend(), [&](int64_t axis) { return type.dim(axis) != 1; });
  return found == order.rend() ? -1 : static_cast<int>(*found);
}

/// The layout in which a movement's result walks `operand` along its dense axis.
Layout after_movement(const Node& node, const Type& operand) {
  const int dense = dense_axis(operand);
  if (dense < 0) return {};
  const int rank = node.type().rank();
  const Index index = loop_index(node.type().shape);
  const Size from = node.op->locate(node, index)[0].index[dense];
  // Of windows, the position is a longer walk than the tap.
  int found = -1;
  for (int axis = 0; axis < rank; ++axis)
    if (from.mentions(index[axis]) && (found < 0 || node.op->relocate != nullptr)) found = axis;
  if (found < 0 || found == dense_axis({operand.dtype, node.type().shape})) return {};
  return Layout::with_innermost(found, rank);
}

Layout followed(const Node& node, const Values& operands, const std::vector<Known>& known) {
  if (operands.empty() || node.is(Op::Kind::gather)) return {};
  if (node.is(Op::Kind::movement)) return after_movement(node, operands[0].type());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Type& type = operands[i].type();
    const bool is_whole = node.is(Op::Kind::reduce) || type.shape == node.type().shape;
    if (is_whole && known[node.operands[i].id()] == Known::at_run_time &&
        type.layout.blocks().empty())
      return type.layout;
  }
  return {};
}

}  // namespace

Graph select_layouts(const Graph& graph, Placer& placer) {
  std::vector<Known> known;
  judge_new_nodes(graph, known);
  Rebuild pass(graph);
  auto select = [&](const Node& node) -> Values {
    Values operands = pass.operands(node);
    Types types = node.types;
    if (!node.is(Op::Kind::leaf) && known[node.id] != Known::ahead) {
      const Terms terms = placer.choose(node).terms;
      for (size_t i = 0; i < terms.operands.size(); ++i)
        if (terms.operands[i].layout)
          operands[i] = converted(operands[i], *terms.operands[i].layout);
      for (size_t i = 0; i < types.size(); ++i)
        types[i].layout =
            terms.results.empty() ? followed(node, operands, known) : terms.results[i];
      // A constant costs nothing to convert.
      for (size_t i = 0; i < operands.size() && node.is(Op::Kind::elementwise); ++i)
        if (terms.operands.empty() && known[node.operands[i].id()] == Known::ahead &&
            operands[i].shape() == types[0].shape && !is_literal(operands[i]))
          operands[i] = converted(operands[i], types[0].layout);
    }
    return pass.graph().add(*node.op, std::move(operands), node.attrs, std::move(types)).results();
  };
  return pass.run(select, [&](const Output& output) { return converted(pass[output.value], {}); });
}

}  // namespace graft
