// Running a Program. Many threads may do so at once: each leases the memory and streams it needs.
#pragma once

#include <functional>
#include <span>

#include "runtime/recorder.h"
#include "runtime/recycler.h"
#include "runtime/scene.h"
#include "runtime/watch.h"

namespace graft {

struct RunMode {
  /// By port: whether an output may stay on the device. The call may return before it is ready.
  std::vector<bool> staying;
  /// Is checked before each step that has work to do, until inputs may be overwritten.
  Watch* watch = nullptr;
  /// If it is set, each step has ended before the next is started.
  Witness witness;
  std::shared_ptr<const Tracks> tracks;  ///< For a profile.
  /// Is shown the outputs that overwrite no input, while the inputs are still as they were. Unless
  /// it agrees, the run ends there, and the other outputs mean nothing.
  std::function<bool(const std::vector<Tensor>& outputs)> may_commit;
  Recycler* recycler = nullptr;  ///< Of the outputs on the host.
};

struct Outcome {
  std::vector<Tensor> outputs;
  std::vector<bool> spared;  ///< By step: the copies that tensors on the device made needless.
};

/// The inputs are in the order of the graph's, and aligned to their elements. They may lie on any
/// device.
Outcome execute(const Binding& binding, std::span<const Tensor> inputs, const RunMode& mode = {});

}  // namespace graft
