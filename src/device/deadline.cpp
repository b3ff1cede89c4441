#include "device/deadline.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <thread>

namespace graft {
namespace {

/// Work that watches its deadline gets this long to stop, and to say what it was doing.
constexpr double grace_seconds = 1;
/// Clocks count in nanoseconds, and overflow on much more.
constexpr double longest_wait = 1e9;

thread_local Deadline own(HUGE_VAL);

}  // namespace

const Deadline& Deadline::current() { return own; }

bool Deadline::has_passed() const {
  return std::chrono::steady_clock::now() - start_ >= std::chrono::duration<double>(seconds_);
}

bool poll_until(const Deadline& deadline, const std::function<bool()>& done) {
  for (int turn = 1; !done(); ++turn) {
    if (deadline.has_passed()) return done();
    std::this_thread::sleep_for(std::chrono::microseconds(std::min(10 * turn, 1000)));
  }
  return true;
}

bool finishes_within(double seconds, std::function<void()> work) {
  std::promise<void> finished;
  const std::future<void> awaited = finished.get_future();
  std::thread thread([seconds, work = std::move(work), finished = std::move(finished)]() mutable {
    own = Deadline(seconds);
    work();
    finished.set_value();
  });
  const std::chrono::duration<double> limit(std::min(seconds, longest_wait) + grace_seconds);
  const bool in_time = awaited.wait_for(limit) == std::future_status::ready;
  in_time ? thread.join() : thread.detach();
  return in_time;
}

}  // namespace graft
