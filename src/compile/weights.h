// Weights in their final form and place. Each is packed once, and shared by a session's Programs.
#pragma once

#include <map>
#include <memory>

#include "base/log.h"
#include "compile/program.h"

namespace graft {

class WeightStore {
 public:
  /// Its own, unless `is_shared`. Then all on this device have one, which knows weights by their
  /// elements.
  static std::shared_ptr<WeightStore> open(const std::shared_ptr<Device>& device, bool is_shared);

  /// Fills the program's weight slots.
  void supply(Program& program, int threads, Progress& progress);

 private:
  std::shared_ptr<Device> device_;  ///< Null unless it is shared.
  ForkSafeMutex mutex_;
  /// By memory, and by the hash of the expression.
  std::map<std::pair<Space, uint64_t>, std::weak_ptr<const Buffer>> alive_;
  size_t survivors_ = 0;  ///< Of the last sweep. A model of many stages cannot afford one for each.
};

}  // namespace graft
