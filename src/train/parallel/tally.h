// Summing gradients: over the micro-batches, the batches of an update, and the ranks.
//
// A gradient is summed over all the ranks that hold the same elements of its weight, be they
// replicas, stages that tie it, or ranks of a tensor group that do not split it. Buckets leave as
// soon as the backward pass has filled them.
#pragma once

#include <deque>

#include "train/parallel/division.h"

namespace graft {

class Tally {
 public:
  /// `earlier` gives what a parameter has accumulated, or null. Unless it `updates`, only shards
  /// travel.
  Tally(const Division& division, const std::vector<bool>& is_reached, bool updates,
        std::function<Value(size_t)> earlier);

  /// Those that each backward pass must `add` to.
  const Parameters& expected() const { return expected_; }
  void start_pass();
  void add(size_t parameter, Value gradient);
  /// By parameter; null for the others. Without an update, it is the mean over the holders that is
  /// the sum so far.
  Values finish();

 private:
  using Queue = std::deque<Parameters>;

  Group holders(size_t parameter) const;
  void scatter_ready();
  void complete(size_t parameter, Value sum);
  void reduce_ready(Queue& queue);
  /// Those of the first bucket, if all are there.
  static Values take_ready(const Queue& queue, const Values& values);

  const Division& division_;
  const Strategy& strategy_;
  const bool updates_;
  const std::function<Value(size_t)> earlier_;
  std::optional<DType> wire_;
  Parameters expected_;
  int64_t pass_ = 0;
  Values sums_, leaving_, shards_, results_;  ///< By parameter.
  Queue scatters_;
  /// By the stages that hold them, and whether they are split. Every rank has them in this order.
  std::map<std::pair<Ints, bool>, Queue> reductions_;
};

}  // namespace graft
