// The arithmetic and the memory traffic that a kernel cannot do without.
#pragma once

#include "ir/region.h"

namespace graft {

struct Work {
  /// Two for each multiply-add of a matmul or convolution. A composite has its decomposition's.
  double flops = 0;
  /// Each output, and as much of each input as the outputs depend on, once.
  double bytes = 0;
};

Work work_of(const Region& region, std::span<const int64_t> symbols);

/// Of a matmul or convolution.
double flops_of(const Node& contraction, std::span<const int64_t> symbols);

/// A composite's parts, for these sizes. They have an input for each operand, and an output for
/// each result. Some nodes may be unused.
Graph parts_of(const Node& composite, std::span<const int64_t> symbols);

}  // namespace graft
