// A node's *level* is raised by each edge that enters or leaves a graph provider. A path that
// leaves a piece never comes back to its level, so no cycle can arise, and there are as few levels
// as can be.
#include "compile/subgraphs.h"

#include <algorithm>
#include <map>
#include <set>

#include "export/onnx.h"

namespace graft {
namespace {

using Piece = std::vector<const Node*>;

/// Cuts a piece into runs of nodes whose weights fit in one ONNX model.
void add_within_onnx_limit(const Piece& piece, const Placed& placed, std::vector<Piece>& pieces) {
  std::set<int> held;
  int64_t bytes = 0;
  auto hold_weights = [&](const Node* node) {
    for (const Value operand : node->operands)
      if (placed.known[operand.id()] == Known::ahead && held.insert(operand.id()).second)
        bytes += operand.type().bytes().constant();
  };
  for (const Node* node : piece) {
    hold_weights(node);
    if (node == piece.front() || bytes > most_onnx_weight_bytes) {
      pieces.emplace_back();
      held.clear();
      bytes = 0;
      hold_weights(node);
    }
    pieces.back().push_back(node);
  }
}

}  // namespace

std::vector<std::vector<const Node*>> cut_into_pieces(const Placed& placed) {
  auto taker = [&](Value value) -> const Provider* {
    const Provider* provider = placed.choices[value.id()]->provider;
    return provider->kind == GRAFT_GRAPH ? provider : nullptr;
  };
  std::vector<int> levels(placed.choices.size());
  std::map<int, std::vector<const Node*>> by_level;
  int lowest = 0;  // Nothing overtakes a collective.
  for (const Node& node : placed.graph.nodes()) {
    if (placed.choices[node.id] == nullptr) continue;
    // Subgraphs have the odd levels, so that work which can wait for others is not split off.
    int& level = levels[node.id] = taker(node) != nullptr ? lowest | 1 : lowest;
    for (const Value operand : node.operands) {
      if (placed.choices[operand.id()] == nullptr) continue;
      const bool both = taker(operand) != nullptr && taker(node) != nullptr;
      const int step = taker(operand) == taker(node) ? 0 : both ? 2 : 1;
      level = std::max(level, levels[operand->id] + step);
    }
    if (node.is(Op::Kind::collective)) lowest = level;
    by_level[level].push_back(&node);
  }

  std::vector<Piece> pieces;
  for (const auto& [level, nodes] : by_level) {
    std::map<const Provider*, size_t> piece_of;
    for (const Node* node : nodes) {
      if (taker(*node) == nullptr || !piece_of.contains(taker(*node))) {
        piece_of[taker(*node)] = pieces.size();
        pieces.emplace_back();
      }
      pieces[piece_of[taker(*node)]].push_back(node);
    }
  }

  std::vector<Piece> fitting;
  for (Piece& piece : pieces) {
    const Provider* provider = taker(*piece.front());
    if (provider != nullptr && provider->has(GRAFT_WANTS_ONNX) &&
        provider->has(GRAFT_OWNS_WEIGHTS)) {
      add_within_onnx_limit(piece, placed, fitting);
    } else {
      fitting.push_back(std::move(piece));
    }
  }
  return fitting;
}

}  // namespace graft
