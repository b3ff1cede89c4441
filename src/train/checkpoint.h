// Checkpoints. A folder holds manifest.json, which names a safetensors file and has its checksum,
// and the same for the checkpoint before, in previous.json. A manifest appears in one step, and
// only once its tensors are on the disk.
#pragma once

#include "base/safetensors.h"
#include "graft/train.h"

namespace graft {

/// All of a trainer's state that is no tensor.
struct Counters : TrainingProgress {
  uint64_t seed = 0;
  int64_t accumulated = 0;      ///< Batches since the last update.
  int64_t calm_updates = 0;     ///< Since the loss scale last changed.
  bool has_overflowed = false;  ///< In one of those batches.
};

struct Checkpoint {
  Counters counters;
  std::string position;
  NamedTensors tensors;
};

void write_checkpoint(const std::string& folder, const Checkpoint& checkpoint);
/// `path` is a folder or a manifest.
Checkpoint read_checkpoint(const std::string& path);
bool has_checkpoint(const std::string& folder);

}  // namespace graft
