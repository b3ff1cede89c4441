#include "memory.h"

#include <cstring>

#include "failure.h"

namespace graft::simnpu {
namespace {

constexpr std::byte poisoned{0xff};
/// After each block. Generated kernels do not say how much they write.
constexpr uint64_t guard_bytes = 256;

/// No processor maps these addresses. None is used twice, even by another device.
graft_memory* fresh_handle() {
  static std::atomic<uintptr_t> next = 0x5a00'0000'0000'0000;
  return reinterpret_cast<graft_memory*>(next += GRAFT_ALIGNMENT);
}

std::byte* storage_for(uint64_t bytes) {
  void* storage = nullptr;
  if (bytes > INT64_MAX || posix_memalign(&storage, GRAFT_ALIGNMENT, bytes + guard_bytes) != 0)
    throw Failure{GRAFT_OUT_OF_MEMORY, "the simulator is out of host memory"};
  return static_cast<std::byte*>(storage);
}

}  // namespace

void poison(std::byte* bytes, uint64_t count) {
  // Through a volatile pointer, or the compiler would drop it before a `free`.
  static void* (*const volatile fill)(void*, int, size_t) = std::memset;
  if (count > 0) fill(bytes, static_cast<int>(poisoned), count);
}

Memory::Block::Block(uint64_t bytes, const char* what)
    : bytes(bytes), what(what), storage(storage_for(bytes), std::free) {
  require(bytes > 0, "0 bytes are allocated");
  poison(storage.get(), bytes + guard_bytes);
}

void Memory::Block::use(const Turn& turn, const Use& fresh) {
  if (fresh.begin > bytes || fresh.end - fresh.begin > bytes - fresh.begin)
    violation("bytes " + std::to_string(fresh.begin) + " to " + std::to_string(fresh.end) +
              " are out of range for " + what + " of " + std::to_string(bytes) + " bytes");
  if (fresh.begin == fresh.end) return;
  std::erase_if(uses, [&](const Use& old) {
    if (turn.seen.covers(old.tick)) return true;
    if (old.end <= fresh.begin || fresh.end <= old.begin ||
        (old.access == Access::read && fresh.access == Access::read))
      return false;
    require(old.tick != fresh.tick, "what a launch writes overlaps another of its buffers");
    if (!turn.queued.covers(old.tick))
      violation("a race: " + what + (fresh.access == Access::read ? " is read" : " is written") +
                " with no wait for the stream that " +
                (old.access == Access::read ? "reads it" : "writes it"));
    // Whoever is ordered after the new write is ordered after this too.
    return fresh.access == Access::write && fresh.begin <= old.begin && old.end <= fresh.end;
  });
  uses.push_back(fresh);
}

void Memory::Block::retire(const Clock& seen) const {
  if (!std::ranges::all_of(uses, [&](const Use& use) { return seen.covers(use.tick); }))
    violation(what + " is released while work may still be using it");
  const std::span guard(storage.get() + bytes, guard_bytes);
  if (!std::ranges::all_of(guard, [](std::byte byte) { return byte == poisoned; }))
    violation("something wrote past the end of " + what);
  poison(storage.get(), bytes);
}

Memory::Memory(uint64_t capacity, Streams& streams, Faults& faults)
    : capacity_(capacity), streams_(streams), faults_(faults) {}

Memory::~Memory() {
  if (!blocks_.empty())
    violation("the device is closed while it has " + blocks_.begin()->second.what);
  require(pinned_.empty(), "the device is closed while it has pinned memory");
}

Memory::Block& Memory::find(graft_memory* memory) {
  const auto found = blocks_.find(memory);
  require(found != blocks_.end(), "a memory handle is not this device's, or was freed");
  return found->second;
}

graft_memory* Memory::allocate(uint64_t bytes, const char* what) {
  streams_.check();
  if (faults_.strike("allocation"))
    throw Failure{GRAFT_OUT_OF_MEMORY, "out of device memory (an injected fault)"};
  const std::lock_guard lock(mutex_);
  if (bytes > capacity_ - in_use_)
    throw Failure{GRAFT_OUT_OF_MEMORY, "out of device memory: " + std::to_string(in_use_) +
                                           " of its " + std::to_string(capacity_) +
                                           " bytes are in use (see the option simnpu.memory)"};
  graft_memory* handle = blocks_.try_emplace(fresh_handle(), bytes, what).first->first;
  in_use_ += bytes;
  return handle;
}

void Memory::free(graft_memory* memory) {
  const Clock seen = streams_.seen();
  const std::lock_guard lock(mutex_);
  find(memory).retire(seen);
  in_use_ -= blocks_.extract(memory).mapped().bytes;
}

bool Memory::has(graft_memory* memory) {
  const std::lock_guard lock(mutex_);
  return blocks_.contains(memory);
}

uint64_t Memory::bytes_in_use() {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

void* Memory::pin(uint64_t bytes) {
  if (faults_.strike("pinning"))
    throw Failure{GRAFT_OUT_OF_MEMORY, "out of pinned memory (an injected fault)"};
  Block block(bytes, "pinned memory");
  void* address = block.storage.get();
  const std::lock_guard lock(mutex_);
  pinned_.emplace(reinterpret_cast<uintptr_t>(address), std::move(block));
  return address;
}

void Memory::unpin(void* memory) {
  const Clock seen = streams_.seen();
  const std::lock_guard lock(mutex_);
  const auto block = pinned_.extract(reinterpret_cast<uintptr_t>(memory));
  require(!block.empty(), "memory that this device did not pin is given to `free_pinned`");
  block.mapped().retire(seen);
}

std::byte* Memory::use(const Turn& turn, Access access, graft_buffer buffer, uint64_t bytes) {
  require(buffer.offset % GRAFT_ALIGNMENT == 0, "an offset is not a multiple of GRAFT_ALIGNMENT");
  const std::lock_guard lock(mutex_);
  Block& block = find(buffer.memory);
  block.use(turn, {turn.tick, access, buffer.offset, buffer.offset + bytes});
  return block.storage.get() + buffer.offset;
}

void Memory::use(const Turn& turn, Access access, const void* host, uint64_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(host);
  const std::lock_guard lock(mutex_);
  if (const auto after = pinned_.upper_bound(address); after != pinned_.begin())
    if (auto& [start, block] = *std::prev(after); address - start < block.bytes)
      return block.use(turn, {turn.tick, access, address - start, address - start + bytes});
  require(turn.stream == nullptr, "a copy on a stream is given host memory that is not pinned");
}

}  // namespace graft::simnpu
