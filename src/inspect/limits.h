// The most that a device can compute and read in a second.
#pragma once

#include "device/device.h"
#include "device/kernel_cache.h"

namespace graft {

struct Limits {
  enum class Source { measured, declared, unknown };

  Source source = Source::unknown;
  double flops = 0;  ///< In f32. Zero if unknown.
  double bytes = 0;  ///< From memory, past every cache. Zero if unknown.
};

/// Times two probes on the device's `generated` provider, which takes about a second. If there is
/// none, or they fail, gives the speeds that the device declares.
Limits find_limits(Device& device, KernelCache& cache);

}  // namespace graft
