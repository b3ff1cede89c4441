#include "compile/in_place.h"

#include <algorithm>
#include <set>

#include "codegen/indexing.h"
#include "ops/gather.h"

namespace graft {
namespace {

using Group = Fusion::Group;

bool can_overwrite(const Group& group, Value fresh, Value old, const Fusion& fusion) {
  const Region& region = group.region;
  const auto is_a_view_of_it = [&](Value x) { return x != old && fusion.owner(x) == old; };
  if (!group.provider->fuses() || is_anchor(*region.anchor) ||
      region.anchor->is(Op::Kind::reduce) || fresh.type() != old.type() ||
      region.domain != old.shape() || std::ranges::any_of(region.inputs, is_a_view_of_it))
    return false;
  std::set<int> followers = {old.id()};
  for (const Node* node : region.nodes) {
    if (std::ranges::none_of(node->operands, [&](Value x) { return followers.contains(x.id()); }))
      continue;
    if (!node->is(Op::Kind::elementwise) || node->type().shape != old.shape()) return false;
    followers.insert(node->id);
  }
  return followers.contains(fresh.id());
}

bool has_any(const Values& values, const std::set<int>& owners, const Fusion& fusion) {
  return std::ranges::any_of(values,
                             [&](Value x) { return owners.contains(fusion.owner(x).id()); });
}

/// For each group, whether the verdict on a run depends on it: by an ordinary output, a bad
/// index or another rank.
std::vector<bool> find_early(const Graph& graph, const Fusion& fusion) {
  std::set<int> needed;
  for (const Output& output : graph.outputs)
    if (!output.overwrites) needed.insert(fusion.owner(output.value).id());
  std::vector<bool> is_early(fusion.groups.size());
  for (size_t i = is_early.size(); i-- > 0;) {
    const Region& region = fusion.groups[i].region;
    is_early[i] =
        has_any(region.outputs, needed, fusion) || region.anchor->is(Op::Kind::collective) ||
        std::ranges::any_of(region.nodes, [](const Node* n) { return picks_by_index(*n); });
    for (const Value x : region.inputs)
      if (is_early[i]) needed.insert(fusion.owner(x).id());
  }
  return is_early;
}

/// An update of a cache cannot wait for the verdict, which is computed from it.
void update_in_place(const std::map<int, Value>& olds, const std::multiset<int>& given_out,
                     Fusion& fusion) {
  std::multiset<int> readings;
  for (const Group& group : fusion.groups)
    for (const Value x : group.region.inputs) readings.insert(fusion.owner(x).id());
  for (auto& [region, provider] : fusion.groups) {
    const Node& node = *region.anchor;
    const auto found = olds.find(node.id);
    if (!node.op->is_update || !provider->fuses() || found == olds.end()) continue;
    const Value old = found->second;
    if (node.operands[0] == old && node.type() == old.type() && readings.count(old.id()) == 1 &&
        given_out.count(node.id) == 1 && !given_out.contains(old.id()))
      region.in_place.emplace_back(node, old);
  }
}

}  // namespace

void overwrite_in_place(const Graph& graph, Fusion& fusion) {
  std::map<int, Value> olds;  // By the id of the value that replaces it.
  std::multiset<int> given_out;
  for (const Output& output : graph.outputs) {
    given_out.insert(fusion.owner(output.value).id());
    if (output.overwrites) olds[fusion.owner(output.value).id()] = output.overwrites;
  }
  if (olds.empty()) return;

  const std::vector<bool> is_early = find_early(graph, fusion);
  std::vector<Group> early, late;
  std::set<int> made_late;
  for (size_t i = 0; i < is_early.size(); ++i) {
    Region& region = fusion.groups[i].region;
    for (const Value fresh : region.outputs)
      if (const auto old = olds.find(fresh.id());
          old != olds.end() && !is_early[i] && given_out.count(fresh.id()) == 1 &&
          !given_out.contains(old->second.id()) &&
          can_overwrite(fusion.groups[i], fresh, old->second, fusion))
        region.in_place.emplace_back(fresh, old->second);
    const bool is_late = !region.in_place.empty() || has_any(region.inputs, made_late, fusion);
    for (const Value x : region.outputs)
      if (is_late) made_late.insert(x.id());
    (is_late ? late : early).push_back(std::move(fusion.groups[i]));
  }

  // A reader elsewhere gets a copy, which may be under way at any time.
  std::map<int, std::vector<const Group*>> readers;
  for (const Group& group : late)
    for (const Value x : group.region.inputs) readers[fusion.owner(x).id()].push_back(&group);
  for (Group& group : late)
    std::erase_if(group.region.in_place, [&](const auto& pair) {
      return std::ranges::any_of(readers[pair.second.id()], [&](const Group* reader) {
        return reader > &group || &reader->provider->device != &group.provider->device;
      });
    });
  std::ranges::move(late, std::back_inserter(early));
  fusion.groups = std::move(early);
  update_in_place(olds, given_out, fusion);
}

}  // namespace graft
