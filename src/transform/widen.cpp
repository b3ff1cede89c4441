#include "transform/widen.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/widening.h"
#include "transform/rebuild.h"

namespace graft {

Graph widen_halves(const Graph& graph, const std::function<bool(const Node&)>& spared) {
  Rebuild pass(graph);
  auto widen = [&](const Node& node) -> Values {
    if (std::ranges::none_of(node.operands, is_half, &Value::dtype)) return pass.copy(node);
    Values operands = pass.operands(node);
    if (node.is(op::cast)) return {cast(operands[0], node.type().dtype)};
    if (node.is(op::bitcast))
      return {bitcast(cast(operands[0], node.operands[0].dtype()), node.type().dtype)};
    // Moving halves loses nothing, and leaves a large table as small as it is.
    const bool moves = node.is(Op::Kind::movement) || node.is(Op::Kind::gather);
    if (moves && std::ranges::equal(operands, node.operands, {}, &Value::dtype, &Value::dtype))
      return pass.copy(node);
    const bool stays_narrow = is_widening(node) || node.is(Op::Kind::collective) || spared(node);
    for (size_t i = 0; i < operands.size(); ++i)
      if (const DType given = node.operands[i].dtype(); is_half(given))
        operands[i] =
            cast(operands[i], stays_narrow || node.op->reads_as_stored(i) ? given : DType::f32);
    return apply_op(pass.graph(), *node.op, std::move(operands), node.attrs);
  };
  return pass.run(
      widen, [&](const Output& output) { return cast(pass[output.value], output.value.dtype()); });
}

}  // namespace graft
