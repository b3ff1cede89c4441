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
  void hold(std::shared_ptr<const void> needed) { flight_.needs.push_back(std::move(needed)); }

  /// Waits for the work so far, and throws if any failed.
  void drain();
  /// The same, when there is no more to come.
  void finish();
  /// Leaves the work to end by itself.
  void leave();

 private:
  Stream& open(Lane lane);
  void record_ends();

  Device& device_;
  const bool has_streams_;
  Streams streams_;
  ByLane<bool> busy_{};
  Flight flight_;
};

}  // namespace graft
