#include "runtime/debug/shrink.h"

#include <optional>

#include "runtime/debug/excerpt.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// With `stand_in` for `gone`, or if that is null, a new input.
Graph without(const Graph& graph, const Node& gone, Value stand_in) {
  Rebuild pass(graph);
  const Graph cut = pass.run([&](const Node& node) -> Values {
    if (&node != &gone) return pass.copy(node);
    return {stand_in ? pass[stand_in] : pass.graph().input("cut", node.type())};
  });
  const Rebuild readers(cut);
  Values read = cut.inputs();
  std::erase_if(read, [&](Value x) { return readers.uses(x) == 0; });
  return excerpt(read, {cut.outputs[0].value}, {});
}

/// The last nodes go first, since they take the most with them.
std::optional<Graph> smaller(const Graph& graph, const std::function<bool(const Graph&)>& fails) {
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (node->is(Op::Kind::leaf) || node->types.size() != 1) continue;
    Values stand_ins = {Value()};
    for (const Value x : node->operands)
      if (x.type() == node->type()) stand_ins.push_back(x);
    for (const Value x : stand_ins)
      if (Graph tried = without(graph, *node, x); fails(tried)) return tried;
  }
  return std::nullopt;
}

}  // namespace

Graph shrunk(Graph graph, const std::function<bool(const Graph&)>& fails) {
  while (std::optional<Graph> next = smaller(graph, fails)) graph = std::move(*next);
  return graph;
}

}  // namespace graft
