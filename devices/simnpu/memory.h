// Device memory and pinned memory, with a record of the work that may still be using each byte.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "streams.h"

namespace graft::simnpu {

/// Fills memory with NaN, in every float type.
void poison(std::byte* bytes, uint64_t count);

enum class Access { read, write };

class Memory {
 public:
  Memory(uint64_t capacity, Streams& streams, Faults& faults);
  ~Memory();

  /// The handle is no address. `what` names the block in messages.
  graft_memory* allocate(uint64_t bytes, const char* what);
  void free(graft_memory* memory);
  bool has(graft_memory* memory);
  uint64_t bytes_in_use();

  void* pin(uint64_t bytes);
  void unpin(void* memory);

  /// Where the bytes really are. They must lie in the block, and all other work that uses them
  /// must be ordered before this turn, unless both only read.
  std::byte* use(const Turn& turn, Access access, graft_buffer buffer, uint64_t bytes);
  /// The same checks for the host's end of a copy, which on a stream must be pinned.
  void use(const Turn& turn, Access access, const void* host, uint64_t bytes);

 private:
  struct Use {
    Tick tick;
    Access access;
    uint64_t begin, end;
  };
  struct Block {
    Block(uint64_t bytes, const char* what);
    void use(const Turn& turn, const Use& fresh);
    void retire(const Clock& seen) const;

    uint64_t bytes;
    std::string what;
    std::unique_ptr<std::byte, void (*)(void*)> storage;
    std::vector<Use> uses;
  };

  Block& find(graft_memory* memory);

  const uint64_t capacity_;
  Streams& streams_;
  Faults& faults_;
  std::mutex mutex_;
  std::map<graft_memory*, Block> blocks_;
  std::map<uintptr_t, Block> pinned_;  ///< By address.
  uint64_t in_use_ = 0;
};

/// A block that the plugin keeps for itself.
class Allocation {
 public:
  Allocation(Memory& memory, uint64_t bytes, const char* what)
      : memory_(memory), handle_(memory.allocate(std::max<uint64_t>(bytes, 1), what)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    if (handle_ != nullptr) memory_.free(handle_);
  }

  graft_buffer buffer() const { return {handle_, 0}; }
  graft_memory* give_away() { return std::exchange(handle_, nullptr); }

 private:
  Memory& memory_;
  graft_memory* handle_;
};

}  // namespace graft::simnpu
