// Calls that may never return.
#pragma once

#include <chrono>
#include <functional>

namespace graft {

class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}
  /// That of the `finishes_within` which started this thread; otherwise never.
  static const Deadline& current();

  double seconds() const { return seconds_; }
  std::chrono::duration<double> elapsed() const {
    return std::chrono::steady_clock::now() - start_;
  }
  bool has_passed() const { return elapsed().count() >= seconds_; }

 private:
  double seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Asks `done` until it says yes, or the deadline has passed.
bool poll_until(const Deadline& deadline, const std::function<bool()>& done);

/// Runs `work` on a thread of its own. If that overstays, or outlasts the thread's `Alarm`, it is
/// left to itself, so it must own all that it uses. It may not throw.
bool finishes_within(double seconds, std::function<void()> work);

}  // namespace graft
