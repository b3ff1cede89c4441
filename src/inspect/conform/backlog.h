// Keeping a stream busy. Work that fails to wait for such a stream runs too early every time, and
// not just when the threads happen to fall that way.
#pragma once

#include "device/device.h"

namespace graft::conform {

class Backlog {
 public:
  explicit Backlog(Device& device)
      : device_(device),
        source_(device.memory(Space::device).take(bytes, Allocator::Use::weight)),
        host_(device.memory(device.staging()).take(bytes, Allocator::Use::weight)) {}

  /// Some ten milliseconds of downloads. Unlike uploads, they cannot be done ahead of their turn.
  void queue_on(const Stream& stream) const {
    for (int i = 0; i < copies; ++i)
      device_.download(stream.handle(), host_.host(), device_.address(source_.memory, 0), bytes);
  }

 private:
  static constexpr int64_t bytes = 1 << 21;
  static constexpr int copies = 64;

  Device& device_;
  const Buffer source_, host_;
};

}  // namespace graft::conform
