// Where a stage of a model ends: how its frame and its Program's outputs make the next frame.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/entry.h"

namespace graft {

struct Exit {
  /// Where one datum comes from.
  struct Source {
    enum class Kind { slot, output, constant, sequence };

    Kind kind;
    size_t index = 0;
    Tensor constant;
    std::vector<Source> elements;
  };

  Exit() = default;
  /// Gives `graph` the outputs that are needed after `pause`. `inputs` has the slot of each input.
  Exit(Graph& graph, const std::vector<size_t>& inputs, const Pause& pause);

  Frame follow(Data old_slots, const Ints& old_symbols, std::span<const Tensor> outputs) const;

  std::shared_ptr<const Entry> next;
  std::vector<Source> slots;
  Shape symbols;
  /// Its result is one more slot.
  std::optional<HostCall> call;
  std::vector<Source> arguments;
  std::vector<size_t> read_by_host;  ///< The outputs that must not stay on the device.
};

}  // namespace graft
