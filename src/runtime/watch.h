// Ending a run early: at its timeout, or when the caller says so.
#pragma once

#include <chrono>
#include <optional>

#include "graft/graft.h"

namespace graft {

class Watch {
 public:
  Watch(std::optional<double> timeout, const RunOptions& options)
      : timeout(timeout), options_(options) {}

  bool can_be_stopped() const { return options_.poll || options_.stop.stop_possible(); }
  bool is_needed() const { return timeout || can_be_stopped(); }
  /// Throws if the run is to end.
  void check();
  /// The same, but only if the caller wants that.
  void listen() { listen(Time::now()); }

  /// Work that does not count toward the timeout, since it has a limit of its own.
  template <class Work>
  void excuse(Work work) {
    const Time::time_point before = Time::now();
    work();
    start_ += Time::now() - before;
  }

  const std::optional<double> timeout;

 private:
  using Time = std::chrono::steady_clock;

  void listen(Time::time_point now);

  const RunOptions& options_;
  Time::time_point start_ = Time::now(), polled_ = start_;
};

}  // namespace graft
