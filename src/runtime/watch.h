// Ending a run early: at its timeout, or when the caller says so.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace graft {

class Watch {
 public:
  /// `poll` is that of `RunOptions`.
  Watch(std::optional<double> timeout, const std::function<void()>& poll)
      : timeout_(timeout), poll_(poll) {}

  bool is_needed() const { return timeout_ || poll_; }
  /// Throws if the run is to end.
  void check();

  /// Work that does not count toward the timeout, since it has a limit of its own.
  template <class Work>
  auto excuse(Work work) {
    const Time::time_point before = Time::now();
    auto result = work();
    start_ += Time::now() - before;
    return result;
  }

 private:
  using Time = std::chrono::steady_clock;

  const std::optional<double> timeout_;
  const std::function<void()>& poll_;
  Time::time_point start_ = Time::now(), polled_ = start_;
};

}  // namespace graft
