#include "compile/precision/fragile.h"

#include <algorithm>

#include "compile/precision/modes.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

/// Whether it gives floats that are made from a few of its operands' elements each.
bool carries(const Node& node) {
  return !node.is(Op::Kind::leaf) && is_float(node.type().dtype) && !is_product(node) &&
         !accumulates(node) && usual_list(node);
}

bool grows(const Node& node) {
  return is_sum(node) || is_square(node) || node.is(op::pow) || node.is(op::exp);
}

bool shrinks(const Node& node) {
  return node.is(op::sqrt) || node.is(op::log) || node.is(op::pow) || node.is(op::div);
}

bool makes_whole(const Node& node) {
  return node.is(op::floor) || node.is(op::ceil) || node.is(op::round) ||
         (node.is(op::cast) && is_integer(node.type().dtype));
}

/// By node id: whether a float of it gets to a node that `is_goal`, through nodes that carry it.
std::vector<bool> find_ways_to(const Graph& graph, bool (*is_goal)(const Node&)) {
  std::vector<bool> leads(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node)
    if (is_goal(*node) || (leads[node->id] && carries(*node)))
      for (const Value operand : node->operands)
        if (is_float(operand.dtype())) leads[operand->id] = true;
  return leads;
}

}  // namespace

std::vector<bool> find_norm_parts(const Graph& graph, const std::vector<bool>& is_data) {
  const std::vector<bool> is_taken_up =
      find_ways_to(graph, [](const Node& node) { return is_sum(node) || shrinks(node); });
  std::vector<bool> is_grown(is_taken_up.size()), is_part(is_taken_up.size());
  auto has_grown = [&](Value x) -> bool { return is_grown[x->id]; };
  for (const Node& node : graph.nodes()) {
    const bool reads_grown = std::ranges::any_of(node.operands, has_grown);
    // The run ends where it meets other data, or it would take in the whole model.
    const bool goes_on = reads_grown && carries(node) && !node.is(op::log) &&
                         std::ranges::all_of(node.operands, [&](Value x) {
                           return has_grown(x) || !is_data[x.id()];
                         });
    is_grown[node.id] = is_taken_up[node.id] && (grows(node) || goes_on);
    is_part[node.id] = is_grown[node.id] || (reads_grown && shrinks(node));
  }
  return is_part;
}

std::vector<bool> find_coordinates(const Graph& graph) {
  std::vector<bool> is_coordinate = find_ways_to(graph, makes_whole), is_part(is_coordinate.size());
  for (const Node& node : graph.nodes()) {
    const bool reads_one =
        std::ranges::any_of(node.operands, [&](Value x) -> bool { return is_coordinate[x->id]; });
    is_coordinate[node.id] = carries(node) && (is_coordinate[node.id] || makes_whole(node) ||
                                               (reads_one && node.is(Op::Kind::movement)));
    is_part[node.id] = is_coordinate[node.id] || (reads_one && !is_product(node));
  }
  return is_part;
}

}  // namespace graft
