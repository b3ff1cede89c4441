#include "compile/islands.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "compile/cost.h"

namespace graft {
namespace {

struct Island {
  std::vector<const Node*> nodes;
  std::map<int, Value> crossing;  ///< What must be copied in or out, by value id.
  bool borders_host = false;
  bool holds_cache = false;  ///< One that stays on the device from run to run.
};

class Archipelago {
 public:
  explicit Archipelago(const Placed& placed) : placed_(placed), leaders_(placed.choices.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for (const Node& node : placed.graph.nodes())
      for (const Value operand : node.operands)
        if (is_on_device(node) && is_on_device(operand)) leader(operand.node()) = leader(node);

    for (const Node& node : placed.graph.nodes()) {
      if (placed.choices[node.id] == nullptr) continue;
      if (is_on_device(node)) islands[leader(node)].nodes.push_back(&node);
      for (const Value operand : node.operands)
        if (is_on_device(node) != is_on_device(operand) &&
            placed.known[operand.id()] != Known::ahead) {
          Island& island = islands[leader(is_on_device(node) ? node : operand.node())];
          island.crossing[operand.id()] = operand;
          island.borders_host |= placed.choices[operand.id()] != nullptr;
        }
    }
    for (const Output& output : placed.graph.outputs) {
      if (!is_on_device(output.value)) continue;
      Island& island = islands[leader(output.value.node())];
      island.crossing[output.value.id()] = output.value;
      island.holds_cache |= output.overwrites && output.value->op->is_update;
    }
  }

  std::map<int, Island> islands;

 private:
  bool is_on_device(Value value) const {
    const Choice* choice = placed_.choices[value.id()];
    return choice != nullptr && choice->exile == Exile::none;
  }

  int& leader(const Node& node) {
    int id = node.id;
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return leaders_[id];
  }

  const Placed& placed_;
  std::vector<int> leaders_;
};

}  // namespace

std::vector<Exile> find_small_islands(const Placed& placed, const Placer& placer) {
  const graft_speeds& device = placer.requested().description().speeds;
  const graft_speeds& host = placer.host().description().speeds;
  if (std::min({device.flops, device.memory_bytes, device.transfer_bytes, host.flops,
                host.memory_bytes}) <= 0)
    return {};

  std::vector<Exile> exiles;
  for (const auto& [leader, island] : Archipelago(placed).islands) {
    if (!island.borders_host || island.holds_cache) continue;
    double gain = 0;
    for (const Node* node : island.nodes)
      gain += seconds_for(*node, host) - seconds_for(*node, device);
    for (const auto& [id, value] : island.crossing)
      gain -= device.transfer_seconds +
              at_hints(placed.graph, value.type().bytes()) / device.transfer_bytes;
    if (gain >= 0) continue;
    exiles.resize(placed.choices.size());
    for (const Node* node : island.nodes) exiles[node->id] = Exile::island;
  }
  return exiles;
}

}  // namespace graft
