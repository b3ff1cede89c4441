#include "device/stream.h"

#include <cmath>

#include "base/error.h"
#include "device/deadline.h"

namespace graft {

bool Fence::has_passed() const {
  return driver_ == nullptr || (!driver_->is_abandoned() &&
                                driver_->call(driver_->plugin.calls.has_passed, event_.get()) != 0);
}

void Fence::mark_as_end_of(std::string work) const {
  if (driver_ != nullptr) driver_->leave_mark(event_, std::move(work));
}

void Fence::wait(const std::function<void()>& meanwhile) const {
  if (driver_ == nullptr) return;
  const auto is_over = [&] {
    if (has_passed()) return true;
    if (meanwhile) meanwhile();
    return false;
  };
  if (const Deadline limit(driver_->timeout.value_or(HUGE_VAL));
      (driver_->timeout || meanwhile) && !driver_->is_abandoned() && !poll_until(limit, is_over)) {
    const std::string work = driver_->first_unfinished();
    driver_->halt(sformat("{} did not end within the timeout of {} s",
                          work.empty() ? "its work" : work, limit.seconds()));
  }
  if (!driver_->is_abandoned() &&
      driver_->call(driver_->plugin.calls.wait, nullptr, event_.get()) != GRAFT_OK)
    driver_->lose(last_plugin_message());
  driver_->check_usable();
}

Stream::Stream(Driver& driver) : driver_(driver) {
  if (driver.has_streams())
    driver.check(driver.call(driver.plugin.calls.create_stream, &handle_), "create a stream");
}

Stream::~Stream() {
  if (driver_.has_streams()) driver_.release(driver_.plugin.calls.destroy_stream, handle_);
}

Fence Stream::record() const {
  Fence fence;
  if (!driver_.has_streams()) return fence;
  graft_event* event = nullptr;
  if (driver_.call(driver_.plugin.calls.record, handle_, &event) != GRAFT_OK) {
    driver_.halt(last_plugin_message());
    driver_.check_usable();
  }
  fence.driver_ = &driver_;
  fence.event_ = {event, [&driver = driver_](graft_event* done) {
                    driver.release(driver.plugin.calls.release_event, done);
                  }};
  return fence;
}

void Stream::wait(const Fence& fence) const {
  if (fence.driver_ != nullptr)
    driver_.check(driver_.call(driver_.plugin.calls.wait, handle_, fence.event_.get()),
                  "order its streams");
}

}  // namespace graft
