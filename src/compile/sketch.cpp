#include "compile/sketch.h"

#include "device/region_view.h"
#include "ops/elementwise.h"
#include "transform/rebuild.h"

namespace graft {

Sketch::Sketch(const Node& model, const std::vector<Known>& known, const Op& op,
               const Types& operands, const std::vector<Layout>& layouts)
    : graph_(model.graph->sibling()) {
  graph_.origins = model.origins;
  Values values;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor* constant = constant_of(model.operands[i]);
    const bool is_shown =
        constant != nullptr && constant->count() <= small_count && operands[i].layout.is_plain();
    values.push_back(is_shown ? cast(graph_.constant(*constant), operands[i].dtype)
                              : graph_.input(std::to_string(i), operands[i]));
    judge_new_nodes(graph_, known_);
    known_[values.back().id()] = known[model.operands[i].id()];
  }
  Types types = graph_.add(op, values, model.attrs).types;
  for (size_t i = 0; i < layouts.size(); ++i) types[i].layout = layouts[i];
  for (const Value result : graph_.add(op, values, model.attrs, types).results())
    graph_.outputs.push_back({.value = result});
  known_.resize(graph_.value_count(), known[model.id]);
}

Region Sketch::region() const { return region_of(node(), known_); }

bool Sketch::is_taken_whole(Placer& placer, const Wishes& wishes) const {
  const Choice& choice = placer.choose(node(), known_, wishes.of(node()));
  return choice.provider != nullptr && choice.exile != Exile::refused;
}

std::vector<const Op*> Sketch::refused_parts(Placer& placer, const Wishes& wishes) const {
  if (is_taken_whole(placer, wishes)) return {};
  Rebuild pass(graph_);
  const Placed placed =
      place(pass.run([&](const Node& node) { return pass.copy(node); }), placer, wishes);
  std::vector<const Op*> refused;
  for (const Node& part : placed.graph.nodes())
    if (const Choice* choice = placed.choices[part.id]; choice && choice->exile == Exile::refused)
      refused.push_back(part.op);
  return refused;
}

}  // namespace graft
