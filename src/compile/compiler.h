// The pipeline, from an imported graph to a Program.
#pragma once

#include <memory>

#include "base/timeline.h"
#include "compile/place.h"
#include "compile/precision/policy.h"
#include "compile/program.h"
#include "compile/recompute.h"
#include "compile/switches.h"
#include "compile/tuning.h"
#include "compile/weights.h"
#include "device/kernel_cache.h"
#include "transform/rewrite.h"

namespace graft {

/// Holds the open devices, so it must outlive its Programs. It compiles one graph at a time.
class Compiler {
 public:
  explicit Compiler(const Settings& settings, Rules simplifications = simplifying_rules());

  /// For a device that is absent, the Program has no weights.
  std::shared_ptr<const Program> compile(const Graph& imported, const FiringHook& fired = {});
  /// Gives a Program that was not made here its weights, unless it has them.
  void supply_weights(Program& program);
  /// For work between Programs. It is a fallback, unless the device computes in host memory.
  std::optional<Fallback> leave_to_host(const Origin& node, const std::string& reason);

  void refuse_if_asked(const std::vector<Fallback>& fallbacks) const;

  Device& device() const { return *devices_.front(); }
  const Devices& devices() const { return devices_; }
  const Settings& settings() const { return settings_; }
  KernelCache& cache() { return cache_; }
  /// Null unless there is a profile.
  Timeline* timeline() const { return timeline_.get(); }
  /// Those in the options that no graph so far has had.
  void warn_of_unknown_names() const;

  Recomputation recomputation;
  /// For every graph, in place of what is stored.
  std::optional<Tuning> tuning;
  /// For those who share it, to hold while they compile.
  ForkSafeMutex mutex;

 private:
  Graph raise(const Graph& imported, const FiringHook& fired) const;
  void warn_of(const std::vector<Fallback>& fallbacks);
  void warn_of(const std::vector<Setback>& setbacks);

  Settings settings_;
  std::shared_ptr<Timeline> timeline_;
  Switches switches_;
  Rules raisings_, simplifications_;
  PrecisionPolicy policy_;
  KernelCache cache_;
  Devices devices_;
  Wishes wishes_;
  Placer placer_;
  std::shared_ptr<WeightStore> weights_;
  std::set<std::string> warned_;  ///< Of what, so that other sizes do not repeat it.
};

}  // namespace graft
