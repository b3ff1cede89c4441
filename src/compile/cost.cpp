#include "compile/cost.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "ops/contraction.h"

namespace graft {

double at_hints(const Graph& graph, const Size& size) {
  return static_cast<double>(graph.symbols().hint(size));
}

double seconds_for(const Node& node, const graft_speeds& speeds) {
  const Graph& graph = *node.graph;
  if (node.is(Op::Kind::leaf) || is_view(node)) return 0;
  if (node.is(Op::Kind::composite)) {
    Graph parts;
    Values operands;
    for (const Value operand : node.operands)
      operands.push_back(parts.input(
          std::to_string(operands.size()),
          {operand.dtype(), shape_of(evaluate(operand.shape(), graph.symbols().hints()))}));
    node.op->decompose(bind_attrs(node.attrs, graph.symbols().hints()), operands);
    double longest = 0;
    for (const Node& part : parts.nodes()) longest = std::max(longest, seconds_for(part, speeds));
    return longest;
  }
  double bytes = at_hints(graph, node.type().bytes());
  if (!node.is(Op::Kind::gather))
    for (const Value operand : node.operands) bytes += at_hints(graph, operand.type().bytes());
  if (!node.is(Op::Kind::contraction)) return bytes / speeds.memory_bytes;
  const Size depth = node.is(MatMul::op) ? node.operands[0].dim(-1)
                                         : product(std::span(node.operands[1].shape()).subspan(1));
  const double flops = 2 * at_hints(graph, node.type().count()) * at_hints(graph, depth);
  return std::max(flops / speeds.flops, bytes / speeds.memory_bytes);
}

}  // namespace graft
