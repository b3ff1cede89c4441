// A compiled model: immutable data that the runtime walks.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compile/wishes.h"
#include "device/device.h"

namespace graft {

/// Bytes that hold one tensor.
struct Slot {
  enum class Kind {
    input,
    output,
    weight,
    temporary,
    provided,  ///< The kernel that writes it allocates it.
  };

  Kind kind;
  Space space;
  Size bytes;
  size_t port = 0;  ///< Which input or output.
  Value value;      ///< What it holds, if that is a tensor of the graph.
  std::shared_ptr<const Buffer> weight;
};

/// For each lane, how many of the Program's steps lie before a point in it.
using Clock = ByLane<size_t>;

struct Step {
  static constexpr int none = -1;

  /// The kernel's inputs and outputs; or from and to, for a copy. A weight that the provider owns
  /// has none.
  std::vector<int> slots;
  Size bytes;  ///< Of a copy.

  const Provider* provider = nullptr;  ///< Null for a copy.
  Region region;
  Recipe recipe;
  std::shared_ptr<const Kernel> kernel;
  std::string reason;       ///< See `Choice`.
  std::string source_file;  ///< If the option `debug` has kept one.
  int scratch = none;
  /// The kernels in one memory that pick by index share a slot, with a `Status` for each.
  int status = none;
  size_t status_offset = 0;

  Lane lane = Lane::host;
  std::vector<size_t> waits;  ///< The steps in other lanes that must have ended before it starts.
  bool is_awaited = false;
  Clock ended{};  ///< What is then known to have ended.

  bool is_collective() const {
    return provider != nullptr && region.anchor->is(Op::Kind::collective);
  }
  /// "the kernel for Conv 'stem'", or "an upload".
  std::string title() const {
    if (provider == nullptr)
      return lane == Lane::upload ? "an upload" : lane == Lane::download ? "a download" : "a copy";
    return sformat("the {} for {}", is_collective() ? region.anchor->op->name : "kernel",
                   region.anchor->label());
  }
};

/// How an input gets to the device, or an output back. A tensor that stays there is spared this.
struct Passage {
  int slot = Step::none;  ///< Its place on the device.
  std::vector<size_t> steps;
  bool host_reads = false;      ///< Whether a kernel on the host needs an input all the same.
  std::optional<size_t> input;  ///< The one in whose bytes an output lies, if any.
  std::optional<size_t> donor;  ///< The one whose memory it may take.
};

/// Work that left the requested device.
struct Fallback {
  std::string node, op, device, reason;
  Exile exile;
};

/// A kernel that a provider took on, and then could not build.
struct Setback {
  std::string provider, node, log;
};

struct Program {
  Device* device = nullptr;  ///< The requested one.
  /// It names the inputs and outputs, and holds the guards and the regions' nodes.
  Graph graph;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  /// The steps before this one overwrite no input, unless by an op that `is_update`, and give all
  /// outputs that overwrite none.
  size_t commitment = 0;
  bool has_collectives = false;
  std::vector<Passage> arrivals, departures;  ///< By port.
  /// The slots in which the host finds the statuses after a run: its own, and the device's.
  int host_statuses = Step::none, device_statuses = Step::none;
  std::vector<Fallback> fallbacks;
  std::vector<Setback> setbacks;
  /// By node id: why a change of layout, or a cast between floats, is there.
  std::map<int, std::string> reasons;
  std::string tuning_key;  ///< Empty unless there was any tuning to look for.
};

/// What a kernel that picks by index reports: see `graft_launch`.
struct Status {
  int64_t site, index, size;
};

}  // namespace graft
