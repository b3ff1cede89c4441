// Judging a step before it changes anything, and the loss scale that follows from that.
#pragma once

#include "train/checkpoint.h"
#include "train/syllabus.h"

namespace graft {

/// The scale of the loss starts and grows as in PyTorch.
constexpr double first_loss_scale = 65536;

struct Evidence {
  const std::vector<Tensor>& verdict;  ///< See `Verdict`.
  const NamedTensors& inputs;
  const Tensor& labels;
  bool has_saturated;
};

/// Whether all its numbers were finite. If not, it throws unless a lower scale may help.
bool is_sound(const Evidence& evidence, const Syllabus& syllabus, const Counters& counters,
              bool scales_loss);

void count_batch(Counters& counters, bool has_overflowed, int64_t accumulate, bool scales_loss);

}  // namespace graft
