#include "device/allocator.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/tensor.h"

namespace graft {
namespace {

/// Up to an eighth more, so that a size that creeps up does not miss the cache every time.
int64_t size_class(int64_t bytes) {
  const auto step = std::max<uint64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8, alignment);
  return round_up(bytes, static_cast<int64_t>(step));
}

}  // namespace

Allocator::Allocator(std::function<Memory(int64_t)> source, std::function<void()> settle,
                     std::optional<int64_t> limit)
    : source_(std::move(source)), settle_(std::move(settle)), limit_(limit) {}

Buffer Allocator::take(int64_t bytes, Use use) {
  bytes = std::max<int64_t>(bytes, 1);
  const bool comes_back = use != Use::weight;
  try {
    return lend(find(comes_back && !limit_ ? size_class(bytes) : bytes, use), comes_back);
  } catch (const Error&) {
    make_room();
    return lend(find(bytes, use), comes_back);
  }
}

Buffer Allocator::adopt(Memory memory, int64_t bytes) {
  if (limit_ && held() + bytes > *limit_) make_room();
  const std::lock_guard lock(mutex_);
  admit(bytes);
  count(bytes);
  return lend({std::move(memory), bytes}, false);
}

void Allocator::make_room() {
  settle_();
  const std::lock_guard lock(mutex_);
  cache_.clear();
  cached_ = 0;
}

Allocator::Block Allocator::find(int64_t bytes, Use use) {
  const std::lock_guard lock(mutex_);
  const int64_t largest = use == Use::run ? INT64_MAX : use == Use::result ? 2 * bytes : 0;
  auto best = cache_.end();
  for (auto block = cache_.begin(); block != cache_.end(); ++block)
    if (block->bytes >= bytes && block->bytes <= largest &&
        (best == cache_.end() || block->bytes <= best->bytes))
      best = block;

  Block found;
  if (best != cache_.end()) {
    found = std::move(*best);
    cache_.erase(best);
    cached_ -= found.bytes;
  } else {
    admit(bytes);
    found = {source_(bytes), bytes};
  }
  count(found.bytes);
  return found;
}

/// The cache never takes the total past the most that was ever needed at once.
void Allocator::admit(int64_t bytes) {
  if (limit_ && lent_ + bytes > *limit_)
    throw failure("out of memory: {} bytes are needed beside the {} in use, and memory_limit is {}",
                  bytes, lent_, *limit_)
        .remedy("a higher memory_limit, or smaller inputs");
  for (; !cache_.empty() && lent_ + cached_ + bytes > most_lent_; cache_.pop_front())
    cached_ -= cache_.front().bytes;
}

void Allocator::count(int64_t bytes) {
  lent_ += bytes;
  most_lent_ = std::max(most_lent_, lent_);
  peak_ = std::max(peak_, lent_ + cached_);
}

Buffer Allocator::lend(Block block, bool comes_back) {
  void* const memory = block.memory.get();
  auto give_back = [this, comes_back, block = std::move(block)](const void*) mutable {
    const std::lock_guard lock(mutex_);
    lent_ -= block.bytes;
    if (comes_back) cached_ += cache_.emplace_back(std::move(block)).bytes;
  };
  return {{memory, std::move(give_back)}, memory};
}

int64_t Allocator::held() const {
  const std::lock_guard lock(mutex_);
  return lent_ + cached_;
}

int64_t Allocator::peak() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

}  // namespace graft
