#include "generate/blocks.h"

#include "base/error.h"

namespace graft::generate {

BlockPool::Block BlockPool::use(Block block) {
  State& state = states_[block];
  if (state.users++ > 0) return block;
  ++in_use_;
  if (state.entry) idle_.erase(state.place);
  return block;
}

BlockPool::Block BlockPool::take() {
  GRAFT_ASSERT(available() > 0);
  if (!empty_.empty()) {
    const Block block = empty_.back();
    empty_.pop_back();
    return use(block);
  }
  if (std::ssize(states_) < count_) {
    states_.emplace_back();
    return use(static_cast<Block>(states_.size() - 1));
  }
  const Block oldest = use(idle_.front());
  index_.erase(std::exchange(states_[oldest].entry, std::nullopt).value());
  return oldest;
}

std::optional<BlockPool::Found> BlockPool::share(Prefix before, std::span<const int64_t> tokens) {
  const auto found = index_.find({before, Tokens(tokens.begin(), tokens.end())});
  if (found == index_.end()) return std::nullopt;
  use(found->second.block);
  return found->second;
}

Prefix BlockPool::publish(Block block, Prefix before, std::span<const int64_t> tokens) {
  const auto [entry, is_new] = index_.try_emplace({before, Tokens(tokens.begin(), tokens.end())},
                                                  Found{block, next_prefix_++});
  if (is_new) states_[block].entry = entry;
  return entry->second.prefix;
}

void BlockPool::release(Block block) {
  State& state = states_[block];
  if (--state.users > 0) return;
  --in_use_;
  if (state.entry) {
    state.place = idle_.insert(idle_.end(), block);
  } else {
    empty_.push_back(block);
  }
}

}  // namespace graft::generate
