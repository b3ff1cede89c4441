// Running a Program.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <span>

#include "base/fork.h"
#include "compile/memory_plan.h"
#include "compile/program.h"
#include "device/region_view.h"

namespace graft {

/// A Program's sizes, worked out for one set of symbols.
struct Binding {
  Binding(std::shared_ptr<const Program> program, Ints symbols);

  struct StepSizes {
    int64_t amount = 0;  ///< Tasks to launch, or bytes to copy. With none, the step is skipped.
    std::unique_ptr<RegionView> view;
  };

  std::shared_ptr<const Program> program;
  Ints symbols;
  MemoryPlan memory;
  std::vector<StepSizes> steps;
  std::vector<Ints> output_shapes;
};

/// Many threads may run at once: each leases the memory and streams that it needs.
class Executor {
 public:
  /// Is called before each step.
  using Observer = std::function<void(size_t step)>;

  Executor();
  ~Executor();

  /// The inputs are in the order of the graph's, and aligned to their elements.
  std::vector<Tensor> run(const Binding& binding, std::span<const Tensor> inputs,
                          const Observer& observer = {});

  struct Lease;

 private:
  ForkSafeMutex mutex_;
  std::vector<std::unique_ptr<Lease>> idle_;
};

}  // namespace graft
