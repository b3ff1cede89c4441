#include "runtime/recycler.h"

#include <algorithm>

#include "base/host_memory.h"

namespace graft {
namespace {

/// The C library reuses smaller blocks well.
constexpr int64_t least_bytes = 16 << 10;

/// A size that creeps up, as that of a cache of keys does, still finds a block.
int64_t with_room(int64_t bytes) { return bytes + bytes / 8; }

}  // namespace

Tensor Recycler::tensor(DType dtype, Ints shape) {
  const int64_t count = count_of(shape), size = bits(dtype) / 8;
  if (count < least_bytes / size || count > INT64_MAX / 2 / size) return {dtype, std::move(shape)};
  Block block = take(count * size);
  void* const memory = block.memory.get();
  return {dtype, std::move(shape), memory,
          lend_host(memory, [home = weak_from_this(), block = std::move(block)]() mutable {
            if (const auto recycler = home.lock()) recycler->give_back(std::move(block));
            block = {};
          })};
}

void Recycler::expect(const std::vector<Tensor>& outputs) {
  int64_t bytes = 0;
  for (const Tensor& output : outputs) bytes += static_cast<int64_t>(output.bytes());
  const std::lock_guard lock(mutex_);
  most_ = with_room(with_room(bytes));
  trim();
}

Recycler::Block Recycler::take(int64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(spare_, [&](const Block& block) {
      return block.bytes >= bytes && block.bytes <= with_room(bytes);
    });
    if (found != spare_.end()) {
      Block block = std::move(*found);
      spare_.erase(found);
      kept_ -= block.bytes;
      return block;
    }
  }
  return {allocate_host(with_room(bytes)), with_room(bytes)};
}

void Recycler::give_back(Block block) {
  const std::lock_guard lock(mutex_);
  kept_ += spare_.emplace_back(std::move(block)).bytes;
  trim();
}

void Recycler::trim() {
  for (; kept_ > most_; spare_.pop_front()) kept_ -= spare_.front().bytes;
}

}  // namespace graft
