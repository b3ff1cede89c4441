#include "compile/fallbacks.h"

#include <algorithm>
#include <map>

#include "compile/precision/narrow.h"
#include "ops/elementwise.h"

namespace graft {
namespace {

/// By value id: whether it is a few numbers that depend on no input's elements.
std::vector<bool> find_size_arithmetic(const Placed& placed) {
  constexpr int64_t few = 64;
  std::vector<bool> is_size(placed.known.size());
  for (const Node& node : placed.graph.nodes()) {
    const Size count = node.type().count();
    is_size[node.id] = (placed.known[node.id] == Known::ahead || !node.is(Op::Kind::leaf)) &&
                       count.is_constant() && count.constant() <= few &&
                       std::ranges::all_of(node.operands, [&](Value v) { return is_size[v.id()]; });
  }
  return is_size;
}

bool is_added_cast(const Node& node) {
  return node.is(op::cast) && is_float(node.type().dtype) && is_float(node.operands[0].dtype()) &&
         !is_written_cast(node);
}

}  // namespace

std::vector<Fallback> find_fallbacks(const Placed& placed, const Fusion& fusion) {
  const std::vector<bool> is_size = find_size_arithmetic(placed);
  std::vector<Fallback> fallbacks;
  std::map<std::pair<const void*, bool>, size_t> positions;  // The flag: it is for added casts.
  auto add = [&](const void* source, bool is_cast, Fallback fallback) {
    if (is_cast) {
      // A node that is on the host for as good a reason takes its casts with it.
      const auto own = positions.find({source, false});
      if (own != positions.end() && fallbacks[own->second].exile <= fallback.exile) return;
      fallback.op = "a cast for " + fallback.op;
    }
    const auto [entry, is_new] = positions.try_emplace({source, is_cast}, fallbacks.size());
    if (is_new) {
      fallbacks.push_back(std::move(fallback));
    } else if (fallback.exile < fallbacks[entry->second].exile) {
      fallbacks[entry->second] = std::move(fallback);
    }
  };
  for (const bool casts : {false, true})
    for (const auto& [region, provider] : fusion.groups)
      for (const Node* node : region.nodes) {
        const Exile exile = placed.choices[node->id]->exile;
        const std::string& reason = placed.choices[node->id]->reason;
        // Without a reason, it converts a layout for the sake of a neighbour that has one.
        if (exile == Exile::none || is_size[node->id] || reason.empty()) continue;
        if (is_added_cast(*node) != casts) continue;
        const std::string& device = provider->device.name();
        if (node->origins.empty())
          add(node, false, {node->label(), std::string(node->op->name), device, reason, exile});
        for (const auto& origin : node->origins)
          if (origin->pass <= 1)  // Later micro-batches have the same nodes.
            add(origin.get(), casts, {origin->name, origin->op, device, reason, exile});
      }
  return fallbacks;
}

std::string summarise(const std::vector<Fallback>& fallbacks, const Device& requested) {
  const auto refused = std::ranges::count(fallbacks, Exile::refused, &Fallback::exile);
  const auto islands = std::ranges::count(fallbacks, Exile::island, &Fallback::exile);
  if (refused == 0)
    return islands == 0
               ? ""
               : sformat("{} of the model's nodes would not pay for their transfers to '{}'",
                         islands, requested.name());
  const Fallback& first = *std::ranges::find(fallbacks, Exile::refused, &Fallback::exile);
  return sformat(
      "'{}' cannot compute {} of the model's nodes{}; the first is {} '{}' ({})", requested.name(),
      refused, islands == 0 ? "" : sformat(", and {} more would not pay for transfers", islands),
      first.op, first.node,
      first.reason.substr(0, std::min(first.reason.find(":\n"), first.reason.find('\n'))));
}

}  // namespace graft
