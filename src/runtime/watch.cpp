#include "runtime/watch.h"

#include "base/error.h"

namespace graft {

void Watch::check() {
  const Time::time_point now = Time::now();
  if (timeout && now - start_ > std::chrono::duration<double>(*timeout))
    throw failure("the run did not end within the timeout of {} s", *timeout);
  listen(now);
}

void Watch::listen(Time::time_point now) {
  if (options_.stop.stop_requested()) throw failure("the run was cancelled");
  if (!options_.poll || now - polled_ < std::chrono::milliseconds(100)) return;
  polled_ = now;
  options_.poll();
}

}  // namespace graft
