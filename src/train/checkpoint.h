// Checkpoints. A folder holds manifest.json, which names safetensors files and has their checksums,
// and the same for the checkpoint before, in previous.json. A manifest appears in one step, and
// only once every rank's tensors are on the disk.
#pragma once

#include "base/safetensors.h"
#include "cluster/job.h"
#include "graft/train.h"
#include "train/parallel/piece.h"

namespace graft {

/// All of a trainer's state that is no tensor.
struct Counters : TrainingProgress {
  uint64_t seed = 0;
  int64_t accumulated = 0;      ///< Batches since the last update.
  int64_t calm_updates = 0;     ///< Since the loss scale last changed.
  bool has_overflowed = false;  ///< In one of those batches.
};

struct Checkpoint {
  struct Stored {
    int64_t rank;  ///< That saved it.
    Piece piece;
    Tensor tensor;
  };

  /// Where ranks have saved the same piece, they had come to differ, and it is their mean.
  Tensor whole(const std::string& name) const;

  Counters counters;
  std::string position;
  std::string strategy;
  std::map<std::string, std::vector<Stored>> tensors;
};

// Every rank of the job calls these two.
/// Each brings its own tensors.
void write_checkpoint(Job& job, const std::string& folder, const Checkpoint& checkpoint);
/// Each gets all. `path` is a folder or a manifest.
Checkpoint read_checkpoint(Job& job, const std::string& path);
bool has_checkpoint(const std::string& folder);

}  // namespace graft
