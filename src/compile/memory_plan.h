// Where the temporaries lie, for one binding of the symbols.
#pragma once

#include <map>
#include <vector>

#include "compile/program.h"

namespace graft {

struct MemoryPlan {
  Ints offsets;  ///< By slot.
  std::map<Space, int64_t> arena_bytes;
};

/// A temporary may take the bytes of one whose every use is known to have ended, in whichever lane.
/// `bytes` is by slot. A slot that is provided gets a place too, for when it is empty.
MemoryPlan plan_memory(const Program& program, const Ints& bytes);

}  // namespace graft
