// Queues of work on a device, and points in them.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "device/driver.h"

namespace graft {

/// Work in one lane runs in order. The host's lane is the calling thread, and the network's is the
/// job's. The others are streams.
enum class Lane { host, compute, upload, download, collective, network };
constexpr std::array lanes = {Lane::host,     Lane::compute,    Lane::upload,
                              Lane::download, Lane::collective, Lane::network};

template <class T>
struct ByLane : std::array<T, lanes.size()> {
  T& operator[](Lane lane) { return this->data()[static_cast<size_t>(lane)]; }
  const T& operator[](Lane lane) const { return this->data()[static_cast<size_t>(lane)]; }
};

/// Passes when all the work that was on a stream has ended. An empty one has always passed.
class Fence {
 public:
  bool has_passed() const;
  /// Blocks. Throws if the device is lost, as it is if that work failed or ran out of time.
  /// `meanwhile` is called often, and may throw.
  void wait(const std::function<void()>& meanwhile = {}) const;
  /// See `Driver::leave_mark`.
  void mark_as_end_of(std::string work) const;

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
