// Where the temporaries lie, for one binding of the symbols.
#pragma once

#include <map>
#include <vector>

#include "compile/program.h"

namespace graft {

struct MemoryPlan {
  /// A part of an arena that is allocated by itself: its memory, and its number there.
  using Piece = std::pair<Space, int64_t>;

  Ints pieces, offsets;  ///< By slot.
  std::map<Piece, int64_t> piece_bytes;

  int64_t arena_bytes(Space space) const;
};

/// A temporary may take the bytes of one whose every use is known to have ended, in whichever lane.
/// `bytes` is by slot. A slot that is provided gets a place too, for when it is empty.
MemoryPlan plan_memory(const Program& program, const Ints& bytes);

}  // namespace graft
