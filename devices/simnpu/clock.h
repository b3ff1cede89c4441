// Vector clocks. They tell what is ordered, whichever way the threads happened to run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "graft/plugin.h"

namespace graft::simnpu {

/// The `count`th piece of work on a stream. Stream 0 stands for calls without one.
struct Tick {
  size_t stream;
  uint64_t count;

  bool operator==(const Tick&) const = default;
};

/// For each stream, how much of its work lies before some point.
class Clock {
 public:
  uint64_t at(size_t stream) const { return stream < counts_.size() ? counts_[stream] : 0; }
  bool covers(Tick tick) const { return at(tick.stream) >= tick.count; }
  bool covers(const Clock& other) const {
    for (size_t i = 0; i < other.counts_.size(); ++i)
      if (at(i) < other.counts_[i]) return false;
    return true;
  }

  void merge(Tick tick) {
    counts_.resize(std::max(counts_.size(), tick.stream + 1));
    counts_[tick.stream] = std::max(counts_[tick.stream], tick.count);
  }
  void merge(const Clock& other) {
    for (size_t i = 0; i < other.counts_.size(); ++i) merge(Tick{i, other.counts_[i]});
  }

 private:
  std::vector<uint64_t> counts_;
};

/// The place of one copy or launch among the others.
struct Turn {
  graft_stream* stream;
  Tick tick;
  Clock queued;  ///< What its stream makes it wait for.
  Clock seen;    ///< What the host had seen to have ended.
};

}  // namespace graft::simnpu
