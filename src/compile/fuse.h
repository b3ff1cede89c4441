// Grouping nodes into kernels.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "compile/place.h"
#include "compile/switches.h"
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

/// Whatever the switches, views are left to their readers. Nodes share a kernel only if they have
/// the same `zone`.
Fusion fuse(const Placed& placed, const Switches& switches = {},
            const std::function<const void*(const Node&)>& zone = {});

}  // namespace graft
