// The loop of `graft train`: epochs, validation and checkpoints.
#pragma once

#include "cli/dataset.h"
#include "train/coach.h"

namespace graft {

struct Course {
  Dataset training;
  std::optional<Dataset> validation;
  int64_t epochs, batch;
  int64_t shares;        ///< Of each batch: the micro-batches of all the replicas.
  bool has_fixed_batch;  ///< Whether the model takes no shorter one.
  uint64_t seed;
  std::string checkpoint, plot;  ///< Empty if there is to be none.
  int64_t save_every;            ///< In steps, besides the end of each epoch; 0 for never.

  /// A last one is left out if it cannot be shared, or has one sample, which batch norm could not
  /// use.
  int64_t batches_per_epoch() const {
    const int64_t least = has_fixed_batch ? batch : std::min(std::max<int64_t>(shares, 2), batch);
    return (training.size() + batch - least) / batch;
  }
};

/// Goes on from the checkpoint, if there is one. On Ctrl-C it saves, and throws.
void run_epochs(Coach& coach, const Course& course, bool has_classes);

}  // namespace graft
