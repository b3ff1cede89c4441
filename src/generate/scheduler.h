// Choosing the tokens of each step. Requests are served in the order in which they came, so answers
// that are under way go before prompts. When blocks run out, the youngest gives up its own.
#pragma once

#include <list>
#include <memory>

#include "generate/request.h"

namespace graft::generate {

/// A request's part in a step. It has copies, since the request may be cancelled meanwhile.
struct Chunk {
  std::shared_ptr<Request> request;
  int64_t start = 0;  ///< The position of the first token.
  Tokens tokens;
  int64_t wanted = 0;  ///< So many of the last tokens get logits.
  int64_t prompt_length = 0;
  std::vector<BlockPool::Block> blocks;
};
using Batch = std::vector<Chunk>;

/// Between `plan` and `commit` there must be no other `plan`. A batch may be dropped instead.
class Scheduler {
 public:
  Scheduler(int64_t blocks, int64_t block_size, int64_t step_tokens)
      : pool_(blocks), block_size_(block_size), step_tokens_(step_tokens) {}

  /// Its limit must fit the cache.
  void add(std::shared_ptr<Request> request) { queue_.push_back(std::move(request)); }
  void remove(const std::shared_ptr<Request>& request);

  Batch plan();
  /// `logits` has a row for each wanted token.
  void commit(const Batch& batch, const Tensor& logits);

  std::map<std::string, int64_t> stats() const;

 private:
  using Queue = std::list<std::shared_ptr<Request>>;

  std::span<const int64_t> block_of(const Request& request, int64_t start) const;
  int64_t missing_blocks(const Request& request) const;
  bool admit(Request& request);
  bool make_room(Request& request);
  void evict(Request& request);

  BlockPool pool_;
  int64_t block_size_, step_tokens_;
  Queue queue_;  ///< Those with blocks come first.
  int64_t steps_ = 0, preemptions_ = 0, shared_tokens_ = 0;
};

}  // namespace graft::generate
