#include "runtime/supervisor.h"

#include <future>
#include <thread>

#include "base/error.h"
#include "device/deadline.h"

namespace graft {
namespace {

/// A kernel that is only slow gets this long past the timeout, which spares its device.
constexpr double grace_seconds = 1;

}  // namespace

void Supervisor::announce(size_t step) {
  if (is_stopped_) throw failure("the run was stopped");
  step_ = step;
}

void Supervisor::see_through(std::function<void()> steps) {
  if (may_stop_) watch_.check();
  const double timeout = watch_.timeout.value_or(0);
  std::packaged_task<void()> task(std::move(steps));
  std::future<void> ended = task.get_future();
  std::thread thread(std::move(task));

  std::exception_ptr cause;
  Deadline patience(timeout + grace_seconds);
  for (size_t seen = step_;
       ended.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout;) {
    if (const size_t now = step_; std::exchange(seen, now) != now)
      patience = Deadline(timeout + grace_seconds);
    if (patience.has_passed()) {
      is_stopped_ = has_given_up_ = true;
      thread.detach();
      Driver& driver = *program_.device->driver();
      driver.halt(sformat("{} did not end within the timeout of {} s", program_.steps[seen].title(),
                          timeout));
      driver.check_usable();
    }
    try {
      if (may_stop_ && !cause) watch_.check();
    } catch (const std::exception&) {
      cause = std::current_exception();
      is_stopped_ = true;
    }
  }
  thread.join();
  if (cause) std::rethrow_exception(cause);
  ended.get();
}

}  // namespace graft
