#include "compile/halves.h"

#include <algorithm>

#include "compile/place.h"

namespace graft {

bool needs_halves(const Node& node, Placer& placer, const Wishes& wishes) {
  auto loses_a_contraction = [&](bool widened) {
    Graph alone = node.graph->sibling();
    alone.origins = node.origins;
    Values operands;
    for (const Value x : node.operands)
      operands.push_back(
          alone.input(std::to_string(operands.size()),
                      {widened && is_half(x.dtype()) ? DType::f32 : x.dtype(), x.shape()}));
    for (const Value result : alone.add(*node.op, operands, node.attrs).results())
      alone.outputs.push_back({.value = result});
    const Placed placed = place(std::move(alone), placer, wishes);
    return std::ranges::any_of(placed.graph.nodes(), [&](const Node& part) {
      const Choice* choice = placed.choices[part.id];
      return part.is(Op::Kind::contraction) && choice != nullptr && choice->exile != Exile::none;
    });
  };
  return (node.is(Op::Kind::contraction) || node.is(Op::Kind::composite)) &&
         loses_a_contraction(true) && !loses_a_contraction(false);
}

}  // namespace graft
