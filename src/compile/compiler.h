// The pipeline, from an imported graph to a Program.
#pragma once

#include <memory>

#include "compile/place.h"
#include "compile/precision/policy.h"
#include "compile/program.h"
#include "compile/recompute.h"
#include "compile/weights.h"
#include "device/kernel_cache.h"
#include "transform/rewrite.h"

namespace graft {

/// Holds the open devices, so it must outlive its Programs. It compiles one graph at a time.
class Compiler {
 public:
  explicit Compiler(const Settings& settings, Rules simplifications = simplifying_rules());

  std::shared_ptr<const Program> compile(const Graph& imported);
  /// For work between Programs. It is a fallback, unless the device computes in host memory.
  std::optional<Fallback> leave_to_host(const Origin& node, const std::string& reason);

  Device& device() const { return *devices_.front(); }
  const Devices& devices() const { return devices_; }
  const Settings& settings() const { return settings_; }
  const KernelCache& cache() const { return cache_; }
  /// Those in the options that no graph so far has had.
  void warn_of_unknown_names() const;

  Recomputation recomputation;
  /// For those who share it, to hold while they compile.
  ForkSafeMutex mutex;

 private:
  void refuse_if_asked(const std::vector<Fallback>& fallbacks) const;
  void warn_of(const std::vector<Fallback>& fallbacks);
  void warn_of(const std::vector<Setback>& setbacks);

  Settings settings_;
  Rules raisings_ = raising_rules(), simplifications_;
  PrecisionPolicy policy_;
  KernelCache cache_;
  Devices devices_;
  Wishes wishes_;
  Placer placer_;
  WeightStore weights_;
  std::set<std::string> warned_;  ///< Of what, so that other sizes do not repeat it.
};

}  // namespace graft
