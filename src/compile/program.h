// A compiled model: immutable data that the runtime walks.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "device/device.h"

namespace graft {

/// Bytes that hold one tensor.
struct Slot {
  enum class Kind { input, output, weight, temporary };

  Kind kind;
  Device* space;  ///< Null for the host.
  Size bytes;
  size_t port = 0;  ///< Which input or output.
  Value value;      ///< What a weight is.
  std::shared_ptr<const Buffer> weight;
};

struct Step {
  static constexpr int none = -1;

  /// The kernel's inputs and outputs; or from and to, for a copy.
  std::vector<int> slots;
  Size bytes;  ///< Of a copy.

  const Provider* provider = nullptr;  ///< Null for a copy.
  Region region;
  Recipe recipe;
  std::shared_ptr<const Kernel> kernel;
  int scratch = none, status = none;
};

/// Work that left the requested device.
struct Fallback {
  std::string node, op, device, reason;
};

struct Program {
  /// It names the inputs and outputs, and holds the guards and the regions' nodes.
  Graph graph;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Fallback> fallbacks;
};

/// What a kernel that picks by index reports: see `graft_launch`.
struct Status {
  int64_t site, index, size;
};

}  // namespace graft
