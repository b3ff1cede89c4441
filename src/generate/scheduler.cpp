#include "generate/scheduler.h"

#include <algorithm>

#include "base/tensor.h"

namespace graft::generate {

void Scheduler::remove(const std::shared_ptr<Request>& request) {
  evict(*request);
  if (const auto place = std::ranges::find(queue_, request); place != queue_.end())
    queue_.erase(place);
}

void Scheduler::evict(Request& request) {
  // From the end, so that the start of a text is the last to be overwritten.
  for (auto& blocks = request.lease.blocks; !blocks.empty(); blocks.pop_back())
    pool_.release(blocks.back());
  request.lease = {};
}

std::span<const int64_t> Scheduler::block_of(const Request& request, int64_t start) const {
  return std::span(request.tokens).subspan(start, block_size_);
}

int64_t Scheduler::missing_blocks(const Request& request) const {
  return ceil_div(request.input_length(), block_size_) - std::ssize(request.lease.blocks);
}

/// Only if all of its prompt fits: half of one would be the first to be thrown away.
bool Scheduler::admit(Request& request) {
  auto& [blocks, cached, prefix] = request.lease;
  for (prefix = request.root; cached + block_size_ <= request.awaited(); cached += block_size_) {
    const std::optional<BlockPool::Found> found = pool_.share(prefix, block_of(request, cached));
    if (!found) break;
    blocks.push_back(found->block);
    prefix = found->prefix;
  }
  if (missing_blocks(request) > pool_.available()) {
    evict(request);
    return false;
  }
  shared_tokens_ += cached;
  return true;
}

/// The oldest request always succeeds, since it fits the cache alone.
bool Scheduler::make_room(Request& request) {
  for (auto youngest = queue_.rbegin(); missing_blocks(request) > pool_.available(); ++youngest) {
    if (youngest->get() == &request) return false;
    if (!(*youngest)->lease.blocks.empty()) ++preemptions_;
    evict(**youngest);
  }
  return true;
}

Batch Scheduler::plan() {
  Batch batch;
  for (int64_t room = step_tokens_; const auto& request : queue_) {
    auto& [blocks, cached, prefix] = request->lease;
    if (room == 0 || !(blocks.empty() ? admit(*request) : make_room(*request))) break;
    while (missing_blocks(*request) > 0) blocks.push_back(pool_.take());
    const int64_t end = std::min(request->input_length(), cached + room);
    batch.push_back({.request = request,
                     .start = cached,
                     .tokens = {request->tokens.begin() + cached, request->tokens.begin() + end},
                     .wanted = std::max<int64_t>(end - request->awaited(), 0),
                     .prompt_length = request->prompt_length,
                     .blocks = {blocks.begin(), blocks.begin() + ceil_div(end, block_size_)}});
    room -= end - cached;
  }
  return batch;
}

void Scheduler::commit(const Batch& batch, const Tensor& logits) {
  ++steps_;
  const int64_t vocabulary = logits.shape()[1];
  const auto* row = static_cast<const float*>(logits.data());
  for (const Chunk& chunk : batch) {
    Request& request = *chunk.request;
    auto& [blocks, cached, prefix] = request.lease;
    if (!request.is_over()) {
      cached += std::ssize(chunk.tokens);
      for (int64_t full = chunk.start / block_size_; full < cached / block_size_; ++full)
        prefix = pool_.publish(blocks[full], prefix, block_of(request, full * block_size_));
    }
    for (int64_t i = 0; i < chunk.wanted; ++i, row += vocabulary)
      if (!request.is_over()) request.receive({row, row + vocabulary});
    if (request.is_over()) remove(chunk.request);
  }
}

std::map<std::string, int64_t> Scheduler::stats() const {
  return {{"steps", steps_},
          {"preemptions", preemptions_},
          {"shared_tokens", shared_tokens_},
          {"blocks", pool_.count()},
          {"blocks_in_use", pool_.in_use()}};
}

}  // namespace graft::generate
