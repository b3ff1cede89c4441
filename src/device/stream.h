// Queues of work on a device, and points in them.
#pragma once

#include <memory>

#include "device/driver.h"

namespace graft {

/// Passes when all the work that was on a stream has ended. An empty one has always passed.
class Fence {
 public:
  bool has_passed() const;
  /// Blocks. Throws if the device is lost, as it is if that work failed or ran out of time.
  void wait() const;

 private:
  friend class Stream;

  Driver* driver_ = nullptr;
  std::shared_ptr<graft_event> event_;
};

/// For one thread at a time. On a device without streams it is null, and its fences are empty.
class Stream {
 public:
  explicit Stream(Driver& driver);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  graft_stream* handle() const { return handle_; }
  Fence record() const;
  /// Holds back later work until the fence has passed.
  void wait(const Fence& fence) const;

 private:
  Driver& driver_;
  graft_stream* handle_ = nullptr;
};

}  // namespace graft
