#include "compile/layouts.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "device/region_view.h"
#include "ops/elementwise.h"
#include "transform/fold.h"
#include "transform/rebuild.h"

namespace graft {
namespace {

/// The innermost axis that has more than one element; -1 if none has.
int dense_axis(const Type& type) {
  const Ints order = type.layout.order(type.rank());
  const auto found =
      std::find_if(order.rbegin(), order.rend(), [&](int64_t axis) { return type.dim(axis) != 1; });
  return found == order.rend() ? -1 : static_cast<int>(*found);
}

/// The layout in which a movement's result walks `operand` along its dense axis.
Layout after_movement(const Node& node, const Type& operand) {
  const int dense = dense_axis(operand);
  if (dense < 0) return {};
  const int rank = node.type().rank();
  const Index index = loop_index(node.type().shape);
  const Size from = node.op->locate(node, index)[0].index[dense];
  // Of windows, the position is a longer walk than the tap.
  int found = -1;
  for (int axis = 0; axis < rank; ++axis)
    if (from.mentions(index[axis]) && (found < 0 || node.op->relocate != nullptr)) found = axis;
  if (found < 0 || found == dense_axis({operand.dtype, node.type().shape})) return {};
  return Layout::with_innermost(found, rank);
}

Layout followed(const Node& node, const Values& operands, const std::vector<Known>& known) {
  if (operands.empty() || node.is(Op::Kind::gather)) return {};
  if (node.is(Op::Kind::movement)) return after_movement(node, operands[0].type());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Type& type = operands[i].type();
    const bool is_whole = node.is(Op::Kind::reduce) || type.shape == node.type().shape;
    if (is_whole && known[node.operands[i].id()] == Known::at_run_time &&
        type.layout.blocks().empty())
      return type.layout;
  }
  return {};
}

class Selector {
 public:
  Selector(const Placed& old, Placer& placer) : old_(old), placer_(placer), pass_(old.graph) {}

  Placed run() {
    Graph graph = pass_.run([&](const Node& node) { return select(node); },
                            [&](const Output& output) { return convert(pass_[output.value], {}); });
    return {std::move(graph), std::move(known_), std::move(choices_)};
  }

 private:
  /// Gives the nodes that were just added their provider.
  void assign(const Choice* choice) {
    judge_new_nodes(pass_.graph(), known_);
    choices_.resize(known_.size(), choice);
  }

  /// It is best fused into a neighbour, and stays off the device if either neighbour does.
  Value convert(Value value, const Layout& layout, const Choice* reader = nullptr) {
    if (value.type().layout == layout) return value;
    const Node& copy =
        pass_.graph().add(op::copy, {value}, {}, {{value.dtype(), value.shape(), layout}});
    if (copy.id < std::ssize(choices_)) return copy;
    assign(nullptr);
    if (known_[copy.id] == Known::ahead) return copy;
    auto is_away = [](const Choice* choice) {
      return choice != nullptr && choice->exile != Exile::none;
    };
    const bool away = is_away(choices_[value.id()]) || is_away(reader);
    choices_[copy.id] =
        &placer_.choose(copy, known_, {"generated", away ? Exile::refused : Exile::none});
    return copy;
  }

  /// A provider that brings its own kernels may do better once it sees how the operands lie.
  Terms terms_for(const Node& node, const Values& operands, const Choice& choice) {
    if (choice.provider->fuses() ||
        std::ranges::all_of(operands, [](Value v) { return v.type().layout.is_plain(); }))
      return choice.terms;
    Graph& graph = pass_.graph();
    const Node laid_out{node.op, operands, node.attrs, node.types, {}, &graph, graph.value_count()};
    const Answer answer = choice.provider->supports(region_of(laid_out, known_));
    return std::holds_alternative<Offer>(answer) ? std::get<Offer>(answer).terms : choice.terms;
  }

  Values select(const Node& node) {
    const Choice* choice = old_.choices[node.id];
    Values operands = pass_.operands(node);
    Types types = node.types;
    if (choice != nullptr) {
      const Terms terms = terms_for(node, operands, *choice);
      for (size_t i = 0; i < terms.operands.size(); ++i)
        if (const std::optional<Layout>& layout = terms.operands[i].layout)
          operands[i] = convert(operands[i], *layout, choice);
      for (size_t i = 0; i < types.size(); ++i)
        types[i].layout =
            terms.results.empty() ? followed(node, operands, old_.known) : terms.results[i];
      // A constant costs nothing to convert.
      for (size_t i = 0; i < operands.size() && node.is(Op::Kind::elementwise); ++i)
        if (terms.operands.empty() && old_.known[node.operands[i].id()] == Known::ahead &&
            operands[i].shape() == types[0].shape && !is_literal(operands[i]))
          operands[i] = convert(operands[i], types[0].layout);
    }
    const Node& added =
        pass_.graph().add(*node.op, std::move(operands), node.attrs, std::move(types));
    assign(choice);
    // A converted operand is judged otherwise, but who computes this node is settled.
    std::fill_n(known_.begin() + added.id, added.types.size(), old_.known[node.id]);
    return added.results();
  }

  const Placed& old_;
  Placer& placer_;
  Rebuild pass_;
  std::vector<Known> known_;
  std::vector<const Choice*> choices_;
};

}  // namespace

Placed select_layouts(const Placed& placed, Placer& placer) {
  return Selector(placed, placer).run();
}

}  // namespace graft
