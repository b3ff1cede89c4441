// Where the temporaries lie, for one binding of the symbols.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "compile/program.h"

namespace graft {

struct MemoryPlan {
  std::vector<int64_t> offsets;                  ///< By slot.
  std::map<const Device*, int64_t> arena_bytes;  ///< By memory.
};

/// Temporaries whose lives do not overlap share bytes.
MemoryPlan plan_memory(const Program& program, std::span<const int64_t> symbols);

}  // namespace graft
