// A Program's sizes, worked out for one set of symbols.
#pragma once

#include <memory>

#include "compile/memory_plan.h"
#include "compile/program.h"
#include "device/region_view.h"

namespace graft {

struct Binding : std::enable_shared_from_this<Binding> {
  Binding(std::shared_ptr<const Program> program, Ints symbols);

  /// It lacks its stream and all its memory.
  graft_launch launch_of(size_t step) const;

  struct StepSizes {
    int64_t amount = 0;  ///< Tasks to launch, or bytes to copy. With none, the step is skipped.
    int64_t scratch_bytes = 0;
    std::unique_ptr<RegionView> view;
  };

  std::shared_ptr<const Program> program;
  Ints symbols;
  Ints slot_bytes;
  MemoryPlan memory;
  std::vector<StepSizes> steps;
  std::vector<Ints> output_shapes;
};

}  // namespace graft
