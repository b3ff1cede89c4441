#include "compile/precision/precision.h"

#include <algorithm>

#include "compile/precision/narrow.h"
#include "compile/sketch.h"
#include "ops/elementwise.h"
#include "transform/widen.h"

namespace graft {

Graph Precision::widen(const Graph& graph) {
  std::vector<Known> known;
  judge_new_nodes(graph, known);
  auto loses_a_product = [&](const Node& node, bool widened) {
    Types operands;
    for (const Value x : node.operands)
      operands.push_back({widened && is_half(x.dtype()) ? DType::f32 : x.dtype(), x.shape()});
    return std::ranges::count(
               Sketch(node, known, *node.op, operands).refused_parts(placer_, wishes_),
               Op::Kind::contraction, &Op::kind) > 0;
  };
  return widen_halves(graph, [&](const Node& node) {
    const bool is_spared = (node.is(Op::Kind::contraction) || node.is(Op::Kind::composite)) &&
                           policy_.spares(node) && loses_a_product(node, true) &&
                           !loses_a_product(node, false);
    if (is_spared)
      reasons_.casts[{first_origin(node), node.type().dtype}] =
          sformat("'{}' has no kernel for {} in f32", placer_.requested().name(), node.label());
    return is_spared;
  });
}

Graph Precision::narrow(Graph graph) {
  if (policy_.is_idle()) return graph;
  return narrow_floats(graph, policy_, placer_, wishes_, reasons_);
}

void Precision::explain_casts(Placed& placed) const {
  std::map<int, const Output*> outputs;
  for (const Output& output : placed.graph.outputs)
    outputs[(output.value->is(op::copy) ? output.value->operands[0] : output.value).id()] = &output;
  for (const Node& node : placed.graph.nodes()) {
    const DType to = node.type().dtype;
    if (!node.is(op::cast) || !is_float(to) || !is_float(node.operands[0].dtype())) continue;
    const auto noted = reasons_.casts.find({first_origin(node), to});
    placed.reasons.emplace(
        node.id, is_written_cast(node) ? sformat("the model has {}", node.label())
                 : outputs.contains(node.id)
                     ? sformat("the output '{}' is {}", outputs[node.id]->name, to)
                 : noted != reasons_.casts.end() ? noted->second
                 : to == DType::f32
                     ? sformat("{} is computed in f32, where it cannot overflow", node.label())
                     : sformat("{} is defined in {}", node.label(), to));
  }
}

bool Precision::needs_fp16(const Node& node, const std::vector<Known>& known) const {
  const Mode& mode = policy_.mode();
  if (!node.is(Op::Kind::contraction) || node.type().dtype != DType::f32 ||
      (mode.half == DType::f16 && mode.allowed.front() != Width::wide) ||
      policy_.of(node).by != nullptr)
    return false;
  Types halves;
  for (const Value x : node.operands) halves.push_back({DType::f16, x.shape()});
  return Sketch(node, known, *node.op, halves).is_taken_whole(placer_, wishes_);
}

void Precision::explain_refusals(Placed& placed) const {
  for (const Node& node : placed.graph.nodes()) {
    const Choice*& choice = placed.choices[node.id];
    if (choice == nullptr || choice->exile != Exile::refused || choice->reason.empty()) continue;
    Choice told = *choice;
    if (const auto found = reasons_.misfits.find(first_origin(node));
        found != reasons_.misfits.end()) {
      told.reason += sformat("; it stays in f32 because {}", found->second);
    } else if (!placer_.has_failed(node) && needs_fp16(node, placed.known)) {
      told.reason += "; try precision=mixed_fp16";
    }
    choice = &placer_.keep(std::move(told));
  }
}

}  // namespace graft
