// Blocks of one kind of memory, cached for reuse and held under a limit.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "base/fork.h"

namespace graft {

/// A place in the memory of the host, or of one device. Copies share the allocation.
struct Buffer {
  std::shared_ptr<const void> owner;
  void* memory = nullptr;  ///< A host address, or a `graft_memory`.
  uint64_t offset = 0;

  std::byte* host() const { return static_cast<std::byte*>(memory) + offset; }
};

/// A block comes back when its last owner lets go. Work on a stream is one of the owners (see
/// `Device::keep`), so what is in the cache is free for any stream. It must outlive its blocks.
class Allocator {
 public:
  using Memory = std::shared_ptr<void>;

  enum class Use {
    run,     ///< Is soon back, so any block that is large enough will do.
    result,  ///< May be held for long, so it must not take a block that is much too large.
    weight,  ///< Is never cached.
  };

  /// `source` throws if it has no memory. `settle` waits for the work that holds blocks.
  Allocator(std::function<Memory(int64_t)> source, std::function<void()> settle,
            std::optional<int64_t> limit = {});

  /// Before it fails, it makes room and tries again.
  Buffer take(int64_t bytes, Use use);
  /// Counts memory that the plugin allocated for us.
  Buffer adopt(Memory memory, int64_t bytes);
  /// Frees all that is cached, or only held by unfinished work.
  void make_room();

  /// Both include the cache.
  int64_t held() const;
  int64_t peak() const;

 private:
  struct Block {
    Memory memory;
    int64_t bytes;
  };

  Block find(int64_t bytes, Use use);
  void admit(int64_t bytes);
  void count(int64_t bytes);
  Buffer lend(Block block, bool comes_back);

  const std::function<Memory(int64_t)> source_;
  const std::function<void()> settle_;
  const std::optional<int64_t> limit_;
  mutable ForkSafeMutex mutex_;
  std::list<Block> cache_;  ///< The oldest first.
  int64_t lent_ = 0, cached_ = 0, most_lent_ = 0, peak_ = 0;
};

}  // namespace graft
