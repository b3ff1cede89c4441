#include "runtime/watch.h"

#include "base/error.h"

namespace graft {

void Watch::check() {
  const Time::time_point now = Time::now();
  if (timeout_ && now - start_ > std::chrono::duration<double>(*timeout_))
    throw failure("the run did not end within the timeout of {} s", *timeout_);
  if (!poll_ || now - polled_ < std::chrono::milliseconds(100)) return;
  polled_ = now;
  poll_();
}

}  // namespace graft
