// The loop of `graft train`: epochs, validation and checkpoints.
#pragma once

#include "cli/dataset.h"
#include "train/coach.h"

namespace graft {

struct Course {
  Dataset training;
  std::optional<Dataset> validation;
  int64_t epochs, batch;
  bool has_fixed_batch;  ///< Whether the model takes no shorter one.
  uint64_t seed;
  std::string checkpoint, plot;  ///< Empty if there is to be none.
  int64_t save_every;            ///< In steps, besides the end of each epoch; 0 for never.

  /// A last one of a single sample is left out: batch norm could not use it.
  int64_t batches_per_epoch() const {
    return (training.size() + (has_fixed_batch ? 0 : std::max<int64_t>(batch - 2, 0))) / batch;
  }
};

/// Goes on from the checkpoint, if there is one. On Ctrl-C it saves, and throws.
void run_epochs(Coach& coach, const Course& course, bool has_classes);

}  // namespace graft
