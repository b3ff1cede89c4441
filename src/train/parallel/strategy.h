// Strategies, and where they put a rank.
#pragma once

#include "graft/train.h"
#include "ops/collective.h"

namespace graft {

/// Throws if its fields are out of range, or contradict each other.
void check(const Strategy& strategy);
/// "data=2,sharding=1", without the fields that are as usual.
std::string spelled(const Strategy& strategy);
Strategy parse_strategy(const std::string& text);

/// The ranks as a grid: replicas of the model, the stages of its pipeline, and the parts into which
/// its tensors are split.
struct Mesh {
  /// Throws unless the strategy is for so many ranks.
  Mesh(Strategy strategy, int64_t size, int64_t rank);

  /// Whether the model is cut up, rather than only copied.
  bool cuts_model() const { return strategy.pipeline > 1 || strategy.tensor > 1; }
  /// Whether a rank needs others to have all the weights.
  bool is_divided() const { return cuts_model() || shards > 1; }
  bool is_last_stage() const { return stage + 1 == strategy.pipeline; }
  int64_t rank_of(int64_t replica, int64_t stage, int64_t part) const {
    return (replica * strategy.pipeline + stage) * strategy.tensor + part;
  }
  int64_t replica_of(int64_t rank) const { return rank / strategy.tensor / strategy.pipeline; }
  int64_t stage_of(int64_t rank) const { return rank / strategy.tensor % strategy.pipeline; }
  int64_t part_of(int64_t rank) const { return rank % strategy.tensor; }

  /// Of the run of `count` replicas that this one lies in, itself and those a multiple of `step`
  /// away.
  Ints replicas(int64_t count, int64_t step = 1) const;
  Ints stages() const;
  Ints parts() const;
  /// The ranks at all of these, of which this is one.
  Group among(const Ints& replicas, const Ints& stages, const Ints& parts) const;
  Group shard_group() const { return among(replicas(shards), {stage}, {part}); }
  Group tensor_group() const { return among({replica}, {stage}, parts()); }
  /// The ranks that between them hold the state once.
  Group copy_group() const { return among(replicas(shards), stages(), parts()); }

  Strategy strategy;  ///< With `data` worked out.
  int64_t size, rank;
  int64_t replica, stage, part;
  int64_t shards;  ///< The replicas that share one copy of the state.
  int64_t team;    ///< Those that sum their gradients: all, unless they take local steps.
};

}  // namespace graft
