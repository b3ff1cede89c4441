#include "transform/precise.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

bool holds_a_function(const Node& node) {
  if (!node.is(Op::Kind::composite))
    return node.op->pointwise != nullptr && node.op->pointwise->is_approximate &&
           is_float(node.type().dtype) && node.type().dtype != DType::f64;
  Graph parts = node.graph->sibling();
  Values operands;
  for (const Value x : node.operands)
    operands.push_back(constant_of(x) != nullptr
                           ? parts.constant(*constant_of(x))
                           : parts.input(std::to_string(operands.size()), x.type()));
  node.op->decompose(node.attrs, operands);
  return std::ranges::any_of(parts.nodes(), holds_a_function);
}

}  // namespace

Graph with_precise_functions(const Graph& graph,
                             const std::function<bool(const Node&)>& is_wanted) {
  const auto is_due = [&](const Node& node) { return is_wanted(node) && holds_a_function(node); };
  const Graph parts = decomposed(graph, is_due);
  Rebuild pass(parts);
  return pass.run([&](const Node& node) -> Values {
    if (node.is(Op::Kind::composite) || !is_due(node)) return pass.copy(node);
    Values operands = pass.operands(node);
    for (Value& x : operands) x = cast(x, DType::f64);
    return {cast(elementwise(*node.op, operands), node.type().dtype)};
  });
}

}  // namespace graft
