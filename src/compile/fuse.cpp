// One walk over the graph. A node *joins* the spine of the newest group that it depends on, if it
// can: as that group is the newest, no cycle can arise. Failing that it *floats*, to be computed
// inside whoever reads it, unless that would repeat arithmetic. Failing that, it starts a group.
#include "compile/fuse.h"

#include <algorithm>
#include <set>

#include "codegen/indexing.h"
#include "compile/subgraphs.h"
#include "ops/check.h"
#include "ops/elementwise.h"
#include "ops/reduce.h"

namespace graft {
namespace {

// These bound a kernel's compile time, and the depth of the emitter's recursion.
constexpr size_t most_nodes = 96;
constexpr size_t most_floating = 32;
constexpr size_t longest_epilogue = 8;
/// A kernel for work-groups has 16 bytes of arguments for each tensor, and may be held to 1,024.
constexpr size_t most_group_inputs = 32;

class Fuser {
 public:
  using Zone = std::function<const void*(const Node&)>;

  Fuser(const Placed& placed, const Switches& switches, const Zone& zone)
      : placed_(placed),
        switches_(switches),
        graph_(placed.graph),
        uses_(count_uses(graph_)),
        states_(uses_.size()) {
    fusion_.known = placed.known;
    for (const Node& node : graph_.nodes())
      for (const Value result : zone ? node.results() : Values()) state(result).zone = zone(node);
    for (const Node& node : graph_.nodes())
      if (is_used(node, uses_))
        for (const Value operand : node.operands) state(operand).reader = &node;
    for (const Output& output : graph_.outputs) state(output.value).is_output = true;
  }

  Fusion run() {
    for (const std::vector<const Node*>& piece : cut_into_pieces(placed_)) {
      const Provider* provider = placed_.choices[piece.front()->id]->provider;
      provider->kind == GRAFT_GRAPH ? take_in_parts(piece, provider) : visit(*piece.front());
    }
    find_outputs();
    return std::move(fusion_);
  }

 private:
  struct State {
    const Provider* provider = nullptr;
    const void* zone = nullptr;
    const Node* reader = nullptr;  ///< The last one.
    bool is_output = false;
    int group = -1;   ///< Whose spine it is in.
    int newest = -1;  ///< The newest group that it depends on.
    Index index;      ///< Its place in that spine.
    bool floats = false;
    size_t nodes = 0, arithmetic = 0;  ///< What a reader would have to compute, if it floats.
  };

  State& state(Value value) { return states_[value.id()]; }
  Region& region(int group) { return fusion_.groups[group].region; }

  int newest_of(const Node& node) {
    int newest = -1;
    for (const Value operand : node.operands) newest = std::max(newest, state(operand).newest);
    return newest;
  }

  bool may_share(int group, const Node& node) {
    return group >= 0 && fusion_.groups[group].provider == state(node).provider &&
           state(*region(group).anchor).zone == state(node).zone;
  }

  void take_in_parts(const std::vector<const Node*>& nodes, const Provider* provider) {
    for (auto first = nodes.begin(); first != nodes.end();) {
      const auto end = std::find_if(first + 1, nodes.end(), [&](const Node* node) {
        return !switches_.is_on(fusion::subgraphs) || state(*node).zone != state(**first).zone;
      });
      take_whole({std::exchange(first, end), end}, provider);
    }
  }

  void take_whole(std::span<const Node* const> nodes, const Provider* provider) {
    for (const Node* node : nodes)
      for (const Value operand : node->operands) store(operand);
    const int group = static_cast<int>(fusion_.groups.size());
    fusion_.groups.push_back({{.anchor = nodes.front()}, provider});
    for (const Node* node : nodes) extend(group, *node, Region::no_leader, {});
  }

  void visit(const Node& node) {
    const Choice& choice = *placed_.choices[node.id];
    const Provider* provider = state(node).provider = choice.provider;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value operand = node.operands[i];
      if (state(operand).provider != provider || state(operand).zone != state(node).zone ||
          (is_anchor(node) && !can_read_in_place(operand, choice.terms.operands, i)))
        store(operand);
    }
    if (provider->fuses() && !is_anchor(node) && join(node)) return;
    if (provider->has(GRAFT_TAKES_EPILOGUES) && join_epilogue(node)) return;
    if (provider->fuses() && node.is(Op::Kind::reduce) && join_sibling(node)) return;
    if (is_anchor(node) || node.is(Op::Kind::reduce) || node.types.size() > 1)
      return start_group(node);

    State& own = state(node);
    own.floats = true;
    own.newest = newest_of(node);
    own.nodes = std::max<size_t>(node.operands.size(), 3) - 2;  // A join counts by its parts.
    own.arithmetic = node.is(Op::Kind::movement) || is_view(node) ? 0 : 1;
    for (const Value operand : node.operands)
      if (state(operand).floats) {
        own.nodes += state(operand).nodes;
        own.arithmetic += state(operand).arithmetic;
      }
    if (!provider->fuses() || own.is_output || own.nodes > most_floating || would_repeat(node) ||
        ends_a_sum(node) || !(switches_.is_on(fusion::producers) || is_view(node)))
      store(node);
  }

  /// Left to a later micro-batch, a sum of gradients would keep all its terms alive.
  bool ends_a_sum(const Node& node) {
    return node.pass() < 0 && state(node).reader->pass() != node.pass();
  }

  /// Whether leaving a value to its readers would compute any of its elements more than once.
  bool would_repeat(Value value) {
    const State& own = state(value);
    const bool is_shared = uses_[value.id()] > 1;
    if (own.arithmetic == 0) return is_shared && value->operands.size() > 1;
    // Kernels compute a scalar outside their loops.
    if (value.type().count() == 1 && own.nodes <= 4 && !is_anchor(*own.reader)) return false;
    const Node& reader = *own.reader;
    if (is_shared || is_anchor(reader)) return true;
    if (reader.is(Op::Kind::reduce) || reader.op->relocate != nullptr) return false;
    if (reader.is(Op::Kind::movement) && reader.operands.size() > 1) return false;
    const Symbols& symbols = graph_.symbols();
    if (reader.is(Op::Kind::elementwise)) return reader.type().count() != value.type().count();
    return symbols.hint(reader.type().count()) > symbols.hint(value.type().count());
  }

  std::optional<Address> address(Value value, const Index& index) {
    return address_of(value, index, [&](Value v) { return !state(v).floats; });
  }

  bool can_read_in_place(Value value, const std::vector<Terms::Operand>& demands, size_t i) {
    if (i >= demands.size() || !demands[i].strided) return false;
    const Index index = loop_index(value.shape());
    const std::optional<Address> found = address(value, index);
    if (!found || !demands[i].layout) return found.has_value();
    const Ints order = demands[i].layout->order(value.rank());
    const Size& inner = index[order.end()[-1]];
    const std::optional<Size> outer_stride = stride_along(found->offset, index[order.end()[-2]]);
    return (inner == 0 || stride_along(found->offset, inner) == Size(1)) && outer_stride &&
           std::ranges::none_of(index,
                                [&](const Size& axis) { return outer_stride->mentions(axis); });
  }

  /// Puts a value in memory, if it is not there yet.
  void store(Value value) {
    State& own = state(value);
    if (!own.floats) return;
    const Index index = loop_index(value.shape());
    const std::optional<Address> found = address(value, index);
    own.floats = false;
    // Padding has to be there, and has to be zero.
    if (found && found->offset == value.type().offset(index) &&
        (product(value.type().stored_shape()) == value.type().count() ||
         (value.type().bytes() == found->base.type().bytes() &&
          value.type().count() == found->base.type().count()))) {
      fusion_.aliases[value.id()] = fusion_.owner(found->base);
    } else {
      start_group(value.node());
    }
  }

  void start_group(const Node& node) {
    const Shape& domain = node.is(Op::Kind::reduce) ? node.operands[0].shape() : node.type().shape;
    fusion_.groups.push_back({{.anchor = &node, .domain = domain}, state(node).provider});
    const Index point = loop_index(domain);
    extend(static_cast<int>(fusion_.groups.size()) - 1, node, Region::no_leader,
           node.is(Op::Kind::reduce) ? follow(node, point) : point);
  }

  bool join(const Node& node) {
    const int group = newest_of(node);
    if (!switches_.is_on(fusion::consumers) || !may_share(group, node) ||
        region(group).nodes.size() >= most_nodes || owns_its_results(*region(group).anchor))
      return false;
    if (state(node).provider->target() == nullptr &&
        region(group).inputs.size() >= most_group_inputs)
      return false;
    // Done beside work that all micro-batches share, that of each would be alive from the start.
    if (node.pass() > 0 && node.pass() != region(group).anchor->pass()) return false;
    for (const Value operand : node.operands)
      if (state(operand).newest == group && state(operand).group != group) return false;
    if (node.is(Op::Kind::reduce)) return join_reduction(group, node);
    if (is_anchor(*region(group).anchor) && is_only_summed(node)) return false;
    if (node.op->relocate == nullptr && !node.is(op::copy))
      return node.is(Op::Kind::elementwise) && join_elementwise(group, node);
    // With another reader, the elements would be stored twice.
    if (uses_[node.operands[0].id()] > 1) return false;
    extend(group, node, 0, follow(node, state(node.operands[0]).index));
    return true;
  }

  /// A product that only a reduction reads, of tensors that are stored in any case, is better left
  /// to that reduction than stored too.
  bool is_only_summed(const Node& node) {
    const State& own = state(node);
    return node.is(op::mul) && uses_[node.id] == 1 && !own.is_output &&
           own.reader->is(Op::Kind::reduce) && std::ranges::all_of(node.operands, [&](Value x) {
             return state(x).group < 0 || uses_[x.id()] > std::ranges::count(node.operands, x);
           });
  }

  /// Reductions of one tensor over the same axes share a pass over it.
  bool join_sibling(const Node& node) {
    const int group = static_cast<int>(fusion_.groups.size()) - 1;
    if (!switches_.is_on(fusion::siblings) || group <= newest_of(node) || !may_share(group, node))
      return false;
    const Region& into = region(group);
    const Value operand = node.operands[0];
    const auto is_read_there = [&](Value x) {
      return x.shape() == into.domain && std::ranges::count(into.inputs, x) > 0;
    };
    if (!into.anchor->is(Op::Kind::reduce) || into.nodes.size() >= most_nodes ||
        operand.shape() != into.domain ||
        into.anchor->as<Reduce>().axes != node.as<Reduce>().axes ||
        !(is_read_there(operand) ||
          (state(operand).floats && std::ranges::any_of(operand->operands, is_read_there))))
      return false;
    extend(group, node, Region::no_leader, follow(node, loop_index(into.domain)));
    return true;
  }

  /// Asks a library whether the kernel that makes an operand can go on to compute this node.
  bool join_epilogue(const Node& node) {
    const int group = newest_of(node);
    if (!switches_.is_on(fusion::epilogues) || !may_share(group, node) ||
        region(group).nodes.size() > longest_epilogue)
      return false;
    const Node& last = *region(group).nodes.back();
    if (last.types.size() > 1 || node.types.size() > 1 || node.type().shape != last.type().shape ||
        uses_[last.id] != std::ranges::count(node.operands, Value(last)) ||
        std::ranges::any_of(node.operands, [&](Value operand) {
          return state(operand).newest == group && operand != Value(last);
        }))
      return false;

    Region longer = region(group);
    longer.nodes.push_back(&node);
    longer.outputs = node.results();
    for (const Value operand : node.operands)
      if (operand != Value(last)) add_input(longer, operand);
    if (std::holds_alternative<Refusal>(state(node).provider->supports(longer))) return false;
    extend(group, node, Region::no_leader, {});
    return true;
  }

  bool join_reduction(int group, const Node& node) {
    Region& into = region(group);
    const Value operand = node.operands[0];
    const bool reduces = into.anchor->is(Op::Kind::reduce);
    if (is_anchor(*into.anchor) || operand.shape() != into.domain ||
        state(operand).index != loop_index(into.domain) ||
        (reduces && into.anchor->as<Reduce>().axes != node.as<Reduce>().axes))
      return false;
    if (!reduces) into.anchor = &node;
    extend(group, node, Region::no_leader, follow(node, state(operand).index));
    return true;
  }

  bool join_elementwise(int group, const Node& node) {
    const auto leader = std::ranges::find_if(node.operands, [&](Value operand) {
      return state(operand).group == group && operand.shape() == node.type().shape;
    });
    const bool has_leader = leader != node.operands.end();
    if (!has_leader && node.type().shape != region(group).domain) return false;
    const Index index = has_leader ? state(*leader).index : loop_index(region(group).domain);
    for (const Value operand : node.operands)
      if (state(operand).group == group &&
          state(operand).index != broadcast_index(operand.shape(), index))
        return false;
    extend(group, node,
           has_leader ? static_cast<int>(leader - node.operands.begin()) : Region::no_leader,
           index);
    return true;
  }

  void extend(int group, const Node& node, int leader, const Index& index) {
    region(group).spine[node.id] = leader;
    absorb(group, node);
    for (const Value result : node.results()) {
      state(result).group = state(result).newest = group;
      state(result).index = index;
    }
  }

  /// Takes in a node, with the floating nodes that it reads.
  void absorb(int group, const Node& node) {
    Region& into = region(group);
    if (state(node).floats && std::ranges::count(into.nodes, &node) > 0) return;
    into.nodes.push_back(&node);
    for (const Value operand : node.operands) {
      // An anchor's own loops need an address, even for one element.
      const bool is_addressed =
          is_anchor(node) ? operand.rank() > 0 : is_view(node) && is_anchor(*into.anchor);
      if (state(operand).group == group ||
          (fusion_.groups[group].provider->fuses() && is_literal(operand) && !is_addressed))
        continue;
      if (state(operand).floats) {
        absorb(group, operand.node());
      } else {
        add_input(into, operand);
      }
    }
  }

  void add_input(Region& into, Value value) const {
    if (std::ranges::count(into.inputs, value) > 0) return;
    into.inputs.push_back(value);
    if (fusion_.known[value.id()] == Known::ahead) into.weights.push_back(value);
  }

  void find_outputs() {
    std::set<int> needed;
    for (const Output& output : graph_.outputs) needed.insert(fusion_.owner(output.value).id());
    for (auto group = fusion_.groups.rbegin(); group != fusion_.groups.rend(); ++group) {
      auto& [region, provider] = *group;
      std::ranges::sort(region.nodes, {}, &Node::id);
      for (const Node* node : region.nodes)
        for (const Value result : node->results())
          if (region.spine.contains(node->id) &&
              (needed.contains(result.id()) || node->is(Op::Kind::collective) ||
               (node->types.size() > 1 && provider->kind != GRAFT_GRAPH)))
            region.outputs.push_back(result);
      if (region.outputs.empty()) continue;  // Only weights were made from it.
      for (const Value input : region.inputs) needed.insert(fusion_.owner(input).id());
    }
    std::erase_if(fusion_.groups, [](const auto& group) { return group.region.outputs.empty(); });
  }

  const Placed& placed_;
  const Switches& switches_;
  const Graph& graph_;
  std::vector<int> uses_;
  std::vector<State> states_;
  Fusion fusion_;
};

}  // namespace

Fusion fuse(const Placed& placed, const Switches& switches,
            const std::function<const void*(const Node&)>& zone) {
  return Fuser(placed, switches, zone).run();
}

}  // namespace graft
