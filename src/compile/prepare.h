// Having the providers build their kernels.
#pragma once

#include <optional>

#include "base/log.h"
#include "base/timeline.h"
#include "compile/fuse.h"
#include "compile/program.h"
#include "compile/tuning.h"
#include "device/kernel_cache.h"

namespace graft {

struct Prepared {
  std::vector<Step> steps;  ///< One for each group, without its slots.
  /// If there are any, the steps are of no use. The providers are banned for those regions.
  std::vector<Setback> setbacks;
};

/// Leaves guards on the sizes that the provider cannot vary, so that others get another Program.
void hold_sizes(const Provider& provider, const Region& region, Symbols& symbols);

/// What building kernels takes, beside the graph.
struct Toolkit {
  KernelCache& cache;
  const Settings& settings;
  const Tuning& tuning;
  Progress& progress;
  Timeline* timeline;  ///< Null unless there is a profile.
};

/// Equal kernels are built once, and the others in parallel.
Prepared prepare_kernels(const Placed& placed, const Fusion& fusion, Placer& placer,
                         const Toolkit& kit);

}  // namespace graft
