#include "compile/tailor.h"

#include <algorithm>

#include "codegen/indexing.h"
#include "device/region_view.h"
#include "transform/rebuild.h"

namespace graft {

namespace {

/// Null unless it generates kernels. Integers that do not fill their packs have no provider yet:
/// they would be decomposed.
const Provider* generator_for(const Choice& choice, const Device& device) {
  if (choice.provider != nullptr)
    return choice.exile == Exile::none && choice.provider->fuses() ? choice.provider : nullptr;
  if (choice.exile == Exile::pinned) return nullptr;
  const auto found = std::ranges::find_if(device.providers(), &Provider::fuses);
  return found != device.providers().end() ? found->get() : nullptr;
}

}  // namespace

Graph tailor(Graph graph, Placer& placer, const Wishes& wishes, const Switches& switches,
             const FiringHook& fired) {
  if (std::ranges::none_of(graph.nodes(), simd::may_tailor)) return graph;
  std::vector<Known> known, new_known;
  judge_new_nodes(graph, known);
  Rebuild pass(graph);
  return pass.run([&](const Node& node) -> Values {
    if (!simd::may_tailor(node) || known[node.id] != Known::at_run_time) return pass.copy(node);
    const Provider* provider =
        generator_for(placer.choose(node, known, wishes.of(node)), placer.requested());
    if (provider == nullptr || provider->target() == nullptr) return pass.copy(node);
    const size_t first = pass.graph().nodes().size();
    Value restated;
    const auto how = std::ranges::find_if(simd::tailorings(), [&](const simd::Tailoring& each) {
      return switches.is_on(each.name) &&
             (restated = each.restate(node, pass.operands(node),
                                      known[node.operands[1].id()] != Known::at_run_time,
                                      *provider->target()));
    });
    if (!restated) return pass.copy(node);
    // Such a kernel may have failed to compile.
    judge_new_nodes(pass.graph(), new_known);
    for (size_t i = first; i < pass.graph().nodes().size(); ++i)
      if (const Node& added = pass.graph().nodes()[i];
          is_anchor(added) && new_known[added.id] == Known::at_run_time &&
          std::holds_alternative<Refusal>(placer.ask(*provider, region_of(added, new_known))))
        return pass.copy(node);
    if (fired) fired({how->name, node, restated, pass});
    return {restated};
  });
}

}  // namespace graft
