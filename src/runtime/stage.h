// A stretch of a model that one Program computes. Most models are a single stage. One ends where a
// size or a branch depends on data, and at the top of a loop.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/exit.h"

namespace graft {

struct Stage {
  /// Whether it also serves another arrival, which may be at another entry.
  bool admits(const Arrival& arrival) const;

  std::string form;
  std::shared_ptr<const Symbols> symbols;
  std::shared_ptr<const Entry> entry;  ///< Keeps alive what `form` knows by address.
  std::vector<size_t> inputs;          ///< The slot of each of the graph's inputs.
  std::optional<Exit> exit;            ///< With none, the graph's outputs are the model's.
};

struct Trace {
  Stage stage;
  Graph graph;
};

/// Translates the model from `entry` on, with the frame's sizes as hints, or else as they are.
Trace trace(const Model& model, const std::shared_ptr<const Entry>& entry, const Frame& frame,
            bool sizes_may_vary = true);

}  // namespace graft
