// Giving every node of a graph its provider.
#pragma once

#include "compile/placer.h"

namespace graft {

struct Placed {
  Graph graph;
  // Both are by value id.
  std::vector<Known> known;
  /// Null for what nobody computes: leaves, weights, and nodes that are not used.
  std::vector<const Choice*> choices;
  std::map<int, std::string> reasons;  ///< By node id: why a conversion is there.
};

/// Replaces each composite that its device does not take whole by its decomposition. `exiles` is
/// empty, or says by value id what has to be on the host.
Placed place(Graph graph, Placer& placer, const Wishes& wishes, std::vector<Exile> exiles = {});

}  // namespace graft
