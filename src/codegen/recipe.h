// What a region's kernel is made from, and needs at each launch.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace graft {

struct Recipe {
  /// Only a generated kernel has any. It depends on no hint, so it serves every size that passes
  /// the guards.
  std::string source;
  Size tasks = 1;
  Size scratch_bytes = 0;  ///< For each of the workers.
  int workers = 1;
  /// The nodes that may report a bad index, by their number less one.
  std::vector<const Node*> checked;

  /// Of a kernel for work-groups: the items in each, and the ids of the symbols that it takes.
  int64_t group_size = 0;
  std::vector<int> symbols;
};

/// Whether a device's prelude has this macro. One that defines a primitive is taken to have an
/// instruction for it.
inline bool defines(const std::string& prelude, std::string_view name) {
  return prelude.find("#define " + std::string(name)) != std::string::npos;
}

}  // namespace graft
