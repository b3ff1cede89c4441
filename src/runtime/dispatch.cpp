#include "runtime/dispatch.h"

#include <utility>

#include "base/error.h"

namespace graft {

Dispatch::Dispatch(Device& device) : device_(device), has_streams_(device.driver()->has_streams()) {
  if (has_streams_) device.settle(SIZE_MAX);
  device.driver()->check_usable();
  if (has_streams_) streams_ = device.lease_streams();
}

Dispatch::~Dispatch() {
  if (!has_streams_) return;
  try {
    record_ends();
  } catch (const Error&) {
    // The device has been halted, and an earlier failure is on its way to the caller.
  }
  if (!flight_.needs.empty()) {
    device_.keep(std::move(flight_));
    device_.settle(0);
  }
  device_.return_streams(std::move(streams_));
}

Stream& Dispatch::open(Lane lane) {
  if (!streams_[lane]) streams_[lane] = std::make_unique<Stream>(*device_.driver());
  busy_[lane] = true;
  return *streams_[lane];
}

graft_stream* Dispatch::stream(Lane lane) {
  return has_streams_ && lane != Lane::host ? open(lane).handle() : nullptr;
}

Fence Dispatch::record(Lane lane) { return has_streams_ ? open(lane).record() : Fence(); }

void Dispatch::wait(Lane lane, const Fence& fence) {
  if (has_streams_) lane == Lane::host ? fence.wait() : open(lane).wait(fence);
}

void Dispatch::record_ends() {
  for (const Lane lane : lanes)
    if (std::exchange(busy_[lane], false) && !device_.driver()->is_abandoned())
      flight_.ends.push_back(streams_[lane]->record());
}

void Dispatch::drain() {
  record_ends();
  for (const Fence& end : flight_.ends) end.wait();
}

void Dispatch::finish() {
  drain();
  flight_ = {};
}

void Dispatch::leave() {
  record_ends();
  if (has_streams_) device_.keep(std::exchange(flight_, {}));
}

}  // namespace graft
