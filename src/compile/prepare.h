// Having the providers build their kernels.
#pragma once

#include <optional>

#include "base/log.h"
#include "compile/fuse.h"
#include "compile/program.h"
#include "device/kernel_cache.h"

namespace graft {

struct Prepared {
  std::vector<Step> steps;  ///< One for each group, without its slots.
  /// If there are any, the steps are of no use. The providers are banned for those regions.
  std::vector<Setback> setbacks;
};

/// Leaves guards on the sizes that the provider cannot vary, so that others get another Program.
void hold_sizes(const Provider& provider, const Region& region, Symbols& symbols);

/// Equal kernels are built once, and the others in parallel.
Prepared prepare_kernels(const Placed& placed, const Fusion& fusion, Placer& placer,
                         KernelCache& cache, int threads, Progress& progress);

}  // namespace graft
