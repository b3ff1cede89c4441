#include "transform/reorder.h"

#include <algorithm>
#include <map>
#include <set>

namespace graft {
namespace {

using Nodes = std::vector<const Node*>;

Nodes by_levels(Nodes nodes) {
  std::map<const Node*, int> levels;
  for (const Node* node : nodes) {
    int level = 0;
    for (const Value x : node->operands)
      if (levels.contains(&x.node())) level = std::max(level, levels[&x.node()] + 1);
    levels[node] = level;
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return levels[node]; });
  return nodes;
}

Nodes by_branches(const Nodes& nodes) {
  std::set<const Node*> left(nodes.begin(), nodes.end()), read;
  for (const Node* node : nodes)
    for (const Value x : node->operands) read.insert(&x.node());
  Nodes sorted, pending;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node)
    if (!read.contains(*node)) pending.push_back(*node);
  while (!pending.empty()) {
    const Node* node = pending.back();
    const auto missing =
        std::ranges::find_if(node->operands, [&](Value x) { return left.contains(&x.node()); });
    if (missing != node->operands.end()) {
      pending.push_back(&missing->node());
      continue;
    }
    pending.pop_back();
    left.erase(node);
    sorted.push_back(node);
  }
  return sorted;
}

}  // namespace

Graph reordered(const Graph& graph, Order order) {
  Graph fresh = graph.sibling();
  Values values(graph.value_count());
  const auto copy = [&](const Node* node) {
    Values operands;
    for (const Value x : node->operands) operands.push_back(values[x.id()]);
    fresh.origins = node->origins;
    std::ranges::copy(fresh.add(*node->op, operands, node->attrs, node->types).results(),
                      values.begin() + node->id);
  };
  Nodes stretch;
  const auto flush = [&] {
    std::ranges::for_each(order == Order::depth_first ? by_branches(stretch) : by_levels(stretch),
                          copy);
    stretch.clear();
  };
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (node.is(Op::Kind::leaf)) {
      copy(&node);
    } else if (node.is(Op::Kind::collective)) {
      flush();
      copy(&node);
    } else if (is_used(node, uses)) {
      if (!stretch.empty() && stretch.back()->pass() != node.pass()) flush();
      stretch.push_back(&node);
    }
  }
  flush();
  for (const auto& [name, value, overwrites] : graph.outputs)
    fresh.outputs.push_back(
        {name, values[value.id()], overwrites ? values[overwrites.id()] : Value()});
  return fresh;
}

}  // namespace graft
