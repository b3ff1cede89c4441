#include "compile/cost.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "compile/work.h"

namespace graft {

double at_hints(const Graph& graph, const Size& size) {
  return static_cast<double>(graph.symbols().hint(size));
}

double seconds_for(const Node& node, const graft_speeds& speeds) {
  const Graph& graph = *node.graph;
  if (node.is(Op::Kind::leaf) || is_view(node)) return 0;
  if (node.is(Op::Kind::composite)) {
    const Graph parts = parts_of(node, graph.symbols().hints());
    const std::vector<int> uses = count_uses(parts);
    double longest = 0;
    for (const Node& part : parts.nodes())
      if (is_used(part, uses)) longest = std::max(longest, seconds_for(part, speeds));
    return longest;
  }
  double bytes = at_hints(graph, node.type().bytes());
  if (!node.is(Op::Kind::gather))
    for (const Value operand : node.operands) bytes += at_hints(graph, operand.type().bytes());
  if (!node.is(Op::Kind::contraction)) return bytes / speeds.memory_bytes;
  const double flops = flops_of(node, graph.symbols().hints());
  return std::max(flops / speeds.flops, bytes / speeds.memory_bytes);
}

}  // namespace graft
