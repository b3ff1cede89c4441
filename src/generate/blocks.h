// Which blocks of the cache are free, and which hold the start of a text that may come again.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>

#include "graft/generate.h"

namespace graft::generate {

/// Stands for all the tokens of a text up to the end of a block. A number is never used twice, so
/// unlike a hash it cannot mistake one text for another. Those below 0 are empty texts.
using Prefix = int64_t;

class BlockPool {
 public:
  using Block = int32_t;
  struct Found {
    Block block;
    Prefix prefix;
  };

  explicit BlockPool(int64_t count) : count_(count) {}

  int64_t count() const { return count_; }
  int64_t in_use() const { return in_use_; }
  int64_t available() const { return count_ - in_use_; }

  /// One must be available. It is an empty one, or else the one that has been idle the longest.
  Block take();
  /// Takes the block in which `tokens` follow `before`, if there is one.
  std::optional<Found> share(Prefix before, std::span<const int64_t> tokens);
  /// Says what a full block holds, and gives the prefix that ends with it.
  Prefix publish(Block block, Prefix before, std::span<const int64_t> tokens);
  void release(Block block);

 private:
  using Index = std::map<std::pair<Prefix, Tokens>, Found>;
  struct State {
    int64_t users = 0;
    std::optional<Index::iterator> entry;
    std::list<Block>::iterator place;  ///< In `idle_`.
  };

  Block use(Block block);

  int64_t count_, in_use_ = 0;
  std::vector<State> states_;  ///< Of those that were ever taken.
  std::vector<Block> empty_;
  std::list<Block> idle_;  ///< Published, and without users.
  Index index_;
  Prefix next_prefix_ = 0;
};

}  // namespace graft::generate
