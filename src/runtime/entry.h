// Where a stage of a model starts, and how what a run holds there becomes the leaves of a graph.
#pragma once

#include <string>
#include <vector>

#include "import/model.h"

namespace graft {

/// What a run holds between two stages.
struct Frame {
  Data slots;
  Ints symbols;
};

/// A place in the model, and all that the stages before it tell about the frame. Two paths that
/// tell the same have equal hashes, and share what follows: that is how a loop closes.
struct Entry {
  struct Slot {
    enum class Role {
      typed,     ///< A tensor of the type of `value`.
      revealed,  ///< The same, and its elements are known while translating.
      open,  ///< A sequence, or a tensor with a new symbol for each size that `port` leaves open.
    };

    Role role;
    Value value;
    Port port;
  };

  /// Its inputs stand for slots. What depends on no slot, or only on revealed ones, is spelled out
  /// here rather than computed, so that weights stay constants and sizes stay expressions.
  Graph graph;
  State state;  ///< An open slot is `Held`.
  std::vector<Slot> slots;
  uint64_t hash = 0;
};

Entry first_entry(const std::vector<Port>& inputs);

/// What a frame adds to its entry.
struct Arrival {
  Arrival(const Entry& entry, const Frame& frame);
  bool operator==(const Arrival&) const = default;

  /// All that a translation takes as constant.
  std::string form;
  /// Those of the frame, and then one for each open size and each revealed number.
  Ints symbols;
};

/// Gives the state to translate from. `symbols` has a size for each of the arrival's symbols. The
/// graph gets an input for each tensor that is not revealed, whose slot is added to `inputs`.
State enter(const Entry& entry, const Frame& frame, const Shape& symbols, Graph& graph,
            std::vector<size_t>& inputs);

}  // namespace graft
