#include "device/deadline.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <thread>

#include "base/alarm.h"

namespace graft {
namespace {

using namespace std::chrono_literals;

/// Work that watches its deadline gets this long to stop, and to say what it was doing.
constexpr double grace_seconds = 1;

thread_local Deadline own(HUGE_VAL);

}  // namespace

const Deadline& Deadline::current() { return own; }

bool poll_until(const Deadline& deadline, const std::function<bool()>& done) {
  const Deadline start(0);
  while (!done()) {
    if (deadline.has_passed()) return done();
    // So the end is seen at most 2% late, or as late as the shortest sleep is long.
    std::this_thread::sleep_for(
        std::clamp<std::chrono::duration<double>>(start.elapsed() / 50, 1us, 1ms));
  }
  return true;
}

bool finishes_within(double seconds, std::function<void()> work) {
  std::promise<void> finished;
  const std::future<void> awaited = finished.get_future();
  std::thread thread([seconds, work = std::move(work), finished = std::move(finished),
                      bell = Alarm::current()]() mutable {
    const Alarm alarm(std::move(bell));
    own = Deadline(seconds);
    work();
    finished.set_value();
  });
  const Deadline limit(seconds + grace_seconds);
  const auto ends_soon = [&] { return awaited.wait_for(50ms) == std::future_status::ready; };
  while (!ends_soon() && !limit.has_passed() && !Alarm::has_rung()) continue;
  const bool in_time = ends_soon();
  in_time ? thread.join() : thread.detach();
  return in_time;
}

}  // namespace graft
