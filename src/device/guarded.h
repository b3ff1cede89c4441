// A kernel's buffer, between bytes that the kernel must leave alone.
#pragma once

#include <span>

#include "device/device.h"

namespace graft {

/// Bytes that tell one seed from another.
void fill_with_noise(std::span<std::byte> bytes, uint64_t seed);

class Guarded {
 public:
  /// The contents start `skew` bytes past an aligned address. `staging` is where they are sent
  /// from.
  Guarded(Device& device, Space staging, std::string role, size_t bytes, size_t skew = 0);

  graft_buffer address() const { return device_.address(memory_.memory, start_); }
  /// What `send` puts there, and what `fetch` found.
  std::span<std::byte> before() const { return {before_.host() + start_, bytes_}; }
  std::span<const std::byte> after() const { return {after_.host() + start_, bytes_}; }

  void send(graft_stream* stream) const;
  void fetch() const;
  // These two throw if something was written there.
  void check_guards() const;
  void check_contents() const;

 private:
  Device& device_;
  const std::string role_;
  const size_t start_, bytes_, total_;
  const Buffer memory_, before_, after_;
};

}  // namespace graft
