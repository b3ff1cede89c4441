// Grouping nodes into kernels.
#pragma once

#include <map>
#include <vector>

#include "compile/place.h"
#include "transform/fold.h"

namespace graft {

struct Fusion {
  struct Group {
    Region region;
    const Provider* provider;
  };

  /// Each reads only leaves, weights, and what those before it wrote.
  std::vector<Group> groups;
  /// By value id: the value in whose bytes a view already lies, in its own layout.
  std::map<int, Value> aliases;
  /// By value id. What is known `ahead` is a weight, which no kernel computes.
  std::vector<Known> known;

  /// The value that owns this one's bytes.
  Value owner(Value value) const {
    const auto found = aliases.find(value.id());
    return found == aliases.end() ? value : found->second;
  }
};

/// Unless `may_join`, only views are left to their readers.
Fusion fuse(const Placed& placed, bool may_join = true);

}  // namespace graft
