// Handing out one run's work to the lanes of a device.
#pragma once

#include "device/device.h"

namespace graft {

/// However the run ends, what it `holds` lives until the streams are done with it.
class Dispatch {
 public:
  explicit Dispatch(Device& device);
  Dispatch(const Dispatch&) = delete;
  Dispatch& operator=(const Dispatch&) = delete;
  /// Waits for the streams, unless `finish` or `leave` was called.
  ~Dispatch();

  /// Null for the host's lane, and on a device without streams.
  graft_stream* stream(Lane lane);
  Fence record(Lane lane);
  void wait(Lane lane, const Fence& fence);
  /// The same for the network's lane, where a point is a count of the job's work.
  uint64_t posted() const { return posted_; }
  void wait_for_network(uint64_t point);
  /// Starts a collective there, or by the device's own means.
  void post(std::function<void()> collective);
  void start(Lane lane, const Exchange& exchange, graft_buffer from, graft_buffer to);
  /// For a run that other ranks count on, and that cannot go on.
  void give_up(const std::string& reason);
  void hold(std::shared_ptr<const void> needed) { flight_.needs.push_back(std::move(needed)); }

  /// Waits for the work so far, and throws if any failed.
  void drain();
  /// The same, when there is no more to come.
  void finish();
  /// Leaves the work to end by itself.
  void leave();

  /// Is called often while the host waits for a stream. If it throws, only uploads are waited for.
  std::function<void()> meanwhile;

 private:
  Lane stream_for(Lane lane) const;
  void await(const Fence& fence);
  Stream& open(Lane lane);
  void record_ends();
  /// The job watches over this wait, which the device could not end if a rank were gone.
  void await_collectives();

  Device& device_;
  const bool has_streams_;
  Streams streams_;
  ByLane<bool> busy_{};
  Flight flight_;
  bool is_interrupted_ = false;
  uint64_t posted_ = 0;
  std::vector<std::pair<Exchange, Fence>> started_;  ///< On the device, and maybe not ended.
};

}  // namespace graft
