// The pipeline, from an imported graph to a Program.
#pragma once

#include <memory>

#include "compile/place.h"
#include "compile/program.h"
#include "compile/weights.h"
#include "transform/rewrite.h"

namespace graft {

/// Holds the open devices, so it must outlive its Programs. It compiles one graph at a time.
class Compiler {
 public:
  explicit Compiler(const Settings& settings, Rules simplifications = simplifying_rules());

  std::shared_ptr<const Program> compile(const Graph& imported);
  const KernelCache& cache() const { return cache_; }

 private:
  void report_fallbacks(const Program& program);

  Settings settings_;
  Rules raisings_ = raising_rules(), simplifications_;
  KernelCache cache_;
  std::vector<std::unique_ptr<Device>> devices_;
  Placer placer_;
  WeightStore weights_;
  std::string last_warning_;
};

}  // namespace graft
