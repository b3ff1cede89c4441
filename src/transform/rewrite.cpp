#include "transform/rewrite.h"

#include <algorithm>
#include <set>

#include "ops/movement.h"

namespace graft {
namespace {

using pattern::Match;
using pattern::Pattern;

/// Stopping early is never wrong, and each round shortens every chain.
constexpr int most_rounds = 16;

Value build(const Pattern& replacement, const Match& match, Graph& graph) {
  if (replacement.id >= 0) return match[replacement];
  if (replacement.op == nullptr) return scalar(graph, match.root().dtype(), replacement.number);
  Values operands;
  for (const Pattern& operand : replacement.operands)
    operands.push_back(build(operand, match, graph));
  return elementwise(*replacement.op, std::move(operands));
}

Origins origins_of(const Pattern& pattern, const Match& match) {
  Origins origins;
  if (pattern.op != nullptr && pattern.id >= 0) origins = match.old(pattern)->origins;
  for (const Pattern& operand : pattern.operands)
    merge_origins(origins, origins_of(operand, match));
  return origins;
}

/// A builder may look further than its pattern. Gives the nodes from `first` on the origins of all
/// that lay between `root` and the values which they read.
void credit_replaced(const Node& root, Rebuild& pass, size_t first) {
  constexpr size_t farthest = 64;  // An operand that was dropped leads back to the inputs.
  const std::deque<Node>& nodes = pass.graph().nodes();
  std::set<int> read;
  for (size_t i = first; i < nodes.size(); ++i)
    for (const Value operand : nodes[i].operands) read.insert(operand.id());
  std::vector<const Node*> replaced = {&root};
  Origins origins;
  for (size_t i = 0; i < std::min(replaced.size(), farthest); ++i) {
    merge_origins(origins, replaced[i]->origins);
    for (const Value operand : replaced[i]->operands)
      if (!operand->is(Op::Kind::leaf) && !read.contains(pass[operand].id()) &&
          std::ranges::count(replaced, &operand.node()) == 0)
        replaced.push_back(&operand.node());
  }
  // Nothing has seen these nodes yet.
  for (size_t i = first; i < nodes.size() && replaced.size() <= farthest; ++i)
    merge_origins(const_cast<Node&>(nodes[i]).origins, origins);
}

Value apply(const Rule& rule, const Node& node, Rebuild& pass) {
  Match match(pass);
  if (!match.matches(rule.pattern, node) || (rule.condition != nullptr && !rule.condition(match)))
    return {};
  Graph& graph = pass.graph();
  graph.origins = origins_of(rule.pattern, match);
  merge_origins(graph.origins, node.origins);
  const size_t first = graph.nodes().size();
  const auto* builder = std::get_if<Rule::Builder>(&rule.replacement);
  const Value result = builder != nullptr
                           ? (*builder)(match)
                           : build(std::get<Pattern>(rule.replacement), match, graph);
  graph.origins = node.origins;
  if (result && graph.nodes().size() > first) credit_replaced(node, pass, first);
  return result ? broadcast(result, node.type().shape) : result;
}

}  // namespace

Graph rewrite(const Graph& graph, const Rules& rules, const FiringHook& fired) {
  Graph current;
  bool changed = true;
  for (int round = 0; changed; ++round) {
    changed = false;
    Rebuild pass(round == 0 ? graph : current);
    current = pass.run([&](const Node& node) -> Values {
      if (node.is(Op::Kind::collective)) return pass.copy(node);
      for (const Rule& rule : rules)
        if (const Value result = round < most_rounds ? apply(rule, node, pass) : Value()) {
          if (fired) fired({rule.name, node, result, pass});
          changed = true;
          return {result};
        }
      return pass.copy(node);
    });
  }
  return current;
}

}  // namespace graft
