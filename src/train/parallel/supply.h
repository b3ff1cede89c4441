// The weights, as a step's passes ask for them. Shards are gathered a bucket ahead of their use.
#pragma once

#include "train/parallel/division.h"

namespace graft {

class Supply {
 public:
  Supply(const Division& division, Graph& graph, const Values& state);

  /// This rank's part of one of the network's weights.
  Value operator()(size_t weight);
  /// Lets go of all that was gathered. These weights will be asked for, from the first or the last.
  void start_over(const std::vector<bool>& is_needed, bool backward);

 private:
  void gather(size_t bucket);

  const Division& division_;
  Graph& graph_;
  const Values& state_;
  std::vector<std::optional<size_t>> states_;  ///< By weight, as are the next two.
  std::vector<size_t> bucket_of_;
  Values gathered_;
  std::vector<Parameters> buckets_;
};

}  // namespace graft
