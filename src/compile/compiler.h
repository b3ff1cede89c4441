// The pipeline, from an imported graph to a Program.
#pragma once

#include <memory>

#include "compile/place.h"
#include "compile/program.h"
#include "compile/weights.h"
#include "device/kernel_cache.h"
#include "transform/rewrite.h"

namespace graft {

/// Holds the open devices, so it must outlive its Programs. It compiles one graph at a time.
class Compiler {
 public:
  explicit Compiler(const Settings& settings, Rules simplifications = simplifying_rules());

  std::shared_ptr<const Program> compile(const Graph& imported);

  Device& device() const { return *devices_.front(); }
  const KernelCache& cache() const { return cache_; }
  const Wishes& wishes() const { return wishes_; }

 private:
  Settings settings_;
  Rules raisings_ = raising_rules(), simplifications_;
  KernelCache cache_;
  Devices devices_;
  Wishes wishes_;
  Placer placer_;
  WeightStore weights_;
  std::vector<Setback> setbacks_;  ///< Their bans last, so they bear on every later Program.
  std::string last_warning_;
};

}  // namespace graft
