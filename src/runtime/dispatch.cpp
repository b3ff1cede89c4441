#include "runtime/dispatch.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "cluster/job.h"

namespace graft {

Dispatch::Dispatch(Device& device) : device_(device), has_streams_(device.driver()->has_streams()) {
  if (has_streams_) device.settle(SIZE_MAX);
  device.driver()->check_usable();
  if (has_streams_) streams_ = device.lease_streams();
}

Dispatch::~Dispatch() {
  if (!has_streams_) return;
  try {
    // They may read the caller's memory.
    if (const auto& uploads = streams_[stream_for(Lane::upload)];
        is_interrupted_ && uploads && device_.staging() == Space::host)
      uploads->record().wait();
    record_ends();
  } catch (const Error&) {
    // The device has been halted, and an earlier failure is on its way to the caller.
  }
  if (!flight_.needs.empty()) {
    device_.keep(std::move(flight_), is_interrupted_ ? SIZE_MAX : 0);
  }
  device_.return_streams(std::move(streams_));
}

Lane Dispatch::stream_for(Lane lane) const {
  constexpr std::array by_rank = {Lane::compute, Lane::upload, Lane::collective, Lane::download};
  const size_t rank = std::ranges::find(by_rank, lane) - by_rank.begin();
  return by_rank[std::min(rank, device_.driver()->most_streams - 1)];
}

void Dispatch::await(const Fence& fence) {
  try {
    fence.wait(meanwhile);
  } catch (...) {
    is_interrupted_ = device_.driver()->is_usable();
    throw;
  }
}

Stream& Dispatch::open(Lane lane) {
  lane = stream_for(lane);
  if (!streams_[lane]) streams_[lane] = std::make_unique<Stream>(*device_.driver());
  busy_[lane] = true;
  return *streams_[lane];
}

graft_stream* Dispatch::stream(Lane lane) {
  return has_streams_ && lane != Lane::host ? open(lane).handle() : nullptr;
}

Fence Dispatch::record(Lane lane) { return has_streams_ ? open(lane).record() : Fence(); }

void Dispatch::wait(Lane lane, const Fence& fence) {
  if (!has_streams_) return;
  if (lane == Lane::network) {
    posted_ =
        Job::current().post([held = std::pair(device_.driver(), fence)] { held.second.wait(); });
  } else if (lane == Lane::host) {
    await_collectives();
    await(fence);
  } else {
    open(lane).wait(fence);
  }
}

void Dispatch::wait_for_network(uint64_t point) {
  if (point == 0 || Job::current().has_done(point)) return;
  await_collectives();
  Job::current().wait(point);
}

void Dispatch::post(std::function<void()> collective) {
  posted_ = Job::current().post(std::move(collective));
}

void Dispatch::start(Lane lane, const Exchange& exchange, graft_buffer from, graft_buffer to) {
  if (exchange.count == 0) return;
  device_.own_collectives()->membership(exchange).start(stream(lane), exchange, from, to);
  started_.emplace_back(exchange, record(lane));
}

void Dispatch::await_collectives() {
  for (const auto& each : started_)
    Job::current().await([&] { return each.second.has_passed(); }, each.first.title(),
                         each.first.ranks);
  started_.clear();
}

void Dispatch::give_up(const std::string& reason) {
  Job::current().abandon(reason);
  if (!started_.empty()) device_.driver()->halt(reason);
  // The network's thread may go on using all that it was given.
  if (!Job::current().has_done(posted_))
    std::ignore = new std::pair(device_.shared_from_this(), flight_.needs);
}

void Dispatch::record_ends() {
  for (const Lane lane : lanes)
    if (std::exchange(busy_[lane], false) && !device_.driver()->is_abandoned())
      flight_.ends.push_back(streams_[lane]->record());
}

void Dispatch::drain() {
  await_collectives();
  wait_for_network(posted_);
  record_ends();
  for (const Fence& end : flight_.ends) await(end);
  flight_.ends.clear();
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
