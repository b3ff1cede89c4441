#include "device/guarded.h"

#include <cstring>

#include "base/error.h"
#include "base/hash.h"

namespace graft {
namespace {

constexpr size_t guard_bytes = 4096;

Buffer take(Device& device, Space space, size_t bytes) {
  return device.memory(space).take(static_cast<int64_t>(bytes), Allocator::Use::weight);
}

}  // namespace

void fill_with_noise(std::span<std::byte> bytes, uint64_t seed) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint64_t)) {
    const uint64_t word = hash_mix(seed, i);
    std::memcpy(&bytes[i], &word, std::min(sizeof word, bytes.size() - i));
  }
}

Guarded::Guarded(Device& device, Space staging, std::string role, size_t bytes, size_t skew)
    : device_(device),
      role_(std::move(role)),
      start_(guard_bytes + skew),
      bytes_(bytes),
      total_(start_ + bytes + guard_bytes),
      memory_(take(device, device.space(), total_)),
      before_(take(device, staging, total_)),
      after_(take(device, Space::host, total_)) {
  // Equal guards would hide a loop that copies too far from one buffer to another.
  fill_with_noise({before_.host(), total_}, hash_bytes(role_));
}

void Guarded::send(graft_stream* stream) const {
  if (device_.space() == Space::host)
    return void(std::memcpy(memory_.host(), before_.host(), total_));
  device_.upload(stream, device_.address(memory_.memory, 0), before_.host(), total_);
}

void Guarded::fetch() const {
  if (device_.space() == Space::host)
    return void(std::memcpy(after_.host(), memory_.host(), total_));
  device_.download(nullptr, after_.host(), device_.address(memory_.memory, 0), total_);
}

void Guarded::check_guards() const {
  for (size_t i = total_; i > start_ + bytes_; --i)
    if (after_.host()[i - 1] != before_.host()[i - 1])
      throw failure("it wrote past the end of {}, by {} bytes", role_, i - start_ - bytes_);
  for (size_t i = 0; i < start_; ++i)
    if (after_.host()[i] != before_.host()[i])
      throw failure("it wrote before the start of {}, by {} bytes", role_, start_ - i);
}

void Guarded::check_contents() const {
  for (size_t i = 0; i < bytes_; ++i)
    if (after()[i] != before()[i]) throw failure("it changed {}, from byte {} on", role_, i);
}

}  // namespace graft
