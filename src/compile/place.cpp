#include "compile/place.h"

#include <algorithm>

#include "base/error.h"
#include "transform/rebuild.h"

namespace graft {

Placed place(Graph graph, Placer& placer, const Wishes& wishes, std::vector<Exile> exiles) {
  // A decomposition may hold composites in turn.
  for (;;) {
    const std::vector<int> uses = count_uses(graph);
    std::vector<Known> known;
    judge_new_nodes(graph, known);
    exiles.resize(uses.size());
    std::vector<const Choice*> choices(uses.size());
    for (const Node& node : graph.nodes()) {
      if (!is_used(node, uses) || node.is(Op::Kind::leaf) || known[node.id] == Known::ahead)
        continue;
      Wish wish = wishes.of(node);
      if (wish.exile == Exile::none) wish.exile = exiles[node.id];
      std::fill_n(choices.begin() + node.id, node.types.size(), &placer.choose(node, known, wish));
    }

    // Constants are folded by the host, which knows only primitives.
    auto must_decompose = [&](const Node& node) {
      return node.is(Op::Kind::composite) && is_used(node, uses) &&
             (known[node.id] != Known::at_run_time || choices[node.id]->provider == nullptr);
    };
    if (std::ranges::none_of(graph.nodes(), must_decompose))
      return {std::move(graph), std::move(known), std::move(choices)};

    Rebuild pass(graph);
    std::vector<Exile> inherited;
    graph = pass.run([&](const Node& node) {
      Values results = must_decompose(node) ? node.op->decompose(node.attrs, pass.operands(node))
                                            : pass.copy(node);
      inherited.resize(pass.graph().value_count(), exiles[node.id]);
      return results;
    });
    exiles = std::move(inherited);
  }
}

}  // namespace graft
