#include "transform/parallel/tensor.h"

#include <algorithm>
#include <set>

#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// Finds what is split, from the front of the graph on.
class Survey {
 public:
  Survey(const Graph& graph, const std::vector<bool>& is_weight, int64_t parts)
      : parts_(parts), uses_(count_uses(graph)), taken_(uses_.size()) {
    for (size_t i = 0; i < is_weight.size(); ++i)
      if (is_weight[i]) weights_.insert(graph.inputs()[i].id());
    for (const Node& node : graph.nodes()) {
      if (!is_used(node, uses_)) continue;
      if (node.is(MatMul::op)) try_pair(node);
      if (node.is(Gather::op)) try_embedding(node);
    }
  }

  std::map<int, Extent::Inner> inner;  ///< By node id, as are the next.
  std::map<int, Splits> ends;          ///< They read parts, and the ranks make their result whole.
  std::map<int, Split> wanted;         ///< Of a border, by its first reader.

 private:
  bool is_weight(Value x) const {
    while (x->operands.size() == 1 && (x->is(Op::Kind::movement) || x->is(op::cast)))
      x = x->operands[0];
    return weights_.contains(x.id());
  }

  void try_pair(const Node& second) {
    const Value a = second.operands[0], b = second.operands[1];
    const Split rows{b.rank() - 2};
    if (is_weight(a) == is_weight(b) || !can_split(b, rows, parts_)) return;
    const Splits splits = {Split{a.rank() - 1}, rows};
    const Extent extent(second.operands, splits, parts_, uses_, taken_);
    const auto is_first = [&](const Extent::Inner& each) {
      const Values& x = each.node->operands;
      return each.node->is(MatMul::op) &&
             ((each.operands[0] && is_weight(x[0])) || (each.operands[1] && is_weight(x[1])));
    };
    if (std::ranges::any_of(extent.inner, is_first)) take(second, splits, extent);
  }

  void try_embedding(const Node& lookup) {
    const Value table = lookup.operands[0];
    const Splits splits = {Split{1}, std::nullopt};
    if (is_weight(table) && table.rank() == 2 && lookup.as<Gather>().axis == 0 &&
        lookup.operands[1].dim(1) == 1 && can_split(table, {1}, parts_))
      take(lookup, splits, Extent(lookup.operands, splits, parts_, uses_, taken_));
  }

  void take(const Node& end, const Splits& splits, const Extent& extent) {
    ends[end.id] = splits;
    taken_[end.id] = true;
    for (const Extent::Inner& each : extent.inner) {
      inner.emplace(each.node->id, each);
      taken_[each.node->id] = true;
    }
    for (const Extent::Border& border : extent.borders)
      wanted.emplace(border.value.id(), border.split);
  }

  const int64_t parts_;
  const std::vector<int> uses_;
  std::vector<bool> taken_;
  std::set<int> weights_;
};

}  // namespace

Splits choose_splits(const Graph& graph, const std::vector<bool>& is_weight, int64_t parts) {
  const Survey survey(graph, is_weight, parts);
  Splits splits(is_weight.size());
  for (size_t i = 0; i < splits.size(); ++i)
    if (const auto found = survey.wanted.find(graph.inputs()[i].id());
        is_weight[i] && found != survey.wanted.end())
      splits[i] = found->second;
  return splits;
}

Graph split_tensors(const Graph& graph, const std::vector<bool>& is_weight, const Splits& stored,
                    const Group& group) {
  const Survey survey(graph, is_weight, group.size());
  Splits held(graph.value_count());
  for (size_t i = 0; i < stored.size(); ++i) held[graph.inputs()[i].id()] = stored[i];
  for (const auto& [id, inner] : survey.inner) held[id] = inner.split;

  Rebuild pass(graph);
  Values wholes(held.size());
  const auto as = [&](Value old, const std::optional<Split>& split) {
    const std::optional<Split>& own = held[old.id()];
    if (own == split) return pass[old];
    Value& whole = wholes[old.id()];
    if (!whole) whole = own ? joined_parts(pass[old], *own, group) : pass[old];
    return split ? own_part(whole, *split, group) : whole;
  };
  const auto operands = [&](const Node& node, const Splits& splits) {
    Values values;
    for (size_t i = 0; i < splits.size(); ++i) values.push_back(as(node.operands[i], splits[i]));
    return values;
  };
  const auto translate = [&](const Node& node) -> Values {
    if (const std::optional<Split>& split = held[node.id]; split && node.is(leaf::input))
      return {pass.graph().input(leaf_name(node),
                                 {node.type().dtype, part_shape(node, *split, group.size())})};
    if (node.operands.empty()) return pass.copy(node);
    if (const auto inner = survey.inner.find(node.id); inner != survey.inner.end())
      return {compute_part(inner->second, operands(node, inner->second.operands), group.size())};
    const auto end = survey.ends.find(node.id);
    if (end == survey.ends.end())
      return apply_op(pass.graph(), *node.op, operands(node, Splits(node.operands.size())),
                      node.attrs);
    const Value own = apply_op(*node.op, operands(node, end->second), node.attrs);
    return {node.is(MatMul::op) ? all_reduce(own, group) : joined_parts(own, {1}, group)};
  };
  return pass.run(translate, [&](const Output& output) { return as(output.value, std::nullopt); });
}

}  // namespace graft
