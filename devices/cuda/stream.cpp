// Replaying batches of launches as graphs.
#include <utility>

#include "device.h"

using namespace graft::cuda;

namespace {

/// The device works on one batch while the host gathers the next.
constexpr size_t longest_batch = 64;
/// Fewer launches are no slower on their own.
constexpr size_t shortest_graph = 4;
/// Buffers that move from run to run make ever new batches.
constexpr size_t most_graphs = 256;

graft_status start_all(const std::vector<graft_stream::Start>& starts, Handle stream) {
  for (const graft_stream::Start& start : starts)
    if (const graft_status status = start(stream); status != GRAFT_OK) return status;
  return GRAFT_OK;
}

}  // namespace

graft_status graft_stream::launch(const std::vector<uint64_t>& words, Start start) {
  if (!replays) return start(handle);
  words_.push_back(words.size());
  words_.insert(words_.end(), words.begin(), words.end());
  held_.push_back(std::move(start));
  // The engine repeats a launch that ran out of memory, but the rest of the batch is gone.
  return held_.size() < longest_batch || flush() == GRAFT_OK ? GRAFT_OK : GRAFT_FAILED;
}

graft_status graft_stream::capture(const std::vector<Start>& starts, Handle& replay) {
  // In the relaxed mode, other threads may go on allocating.
  int error = driver().cuStreamBeginCapture_v2(handle, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (error != 0) return checked(error, "cuStreamBeginCapture");
  const graft_status status = start_all(starts, handle);
  Handle graph = nullptr;
  error = driver().cuStreamEndCapture(handle, &graph);
  if (error == 0 && status == GRAFT_OK)
    error = driver().cuGraphInstantiateWithFlags(&replay, graph, 0);
  if (graph != nullptr) driver().cuGraphDestroy(graph);
  return status != GRAFT_OK ? status : checked(error, "capturing a graph");
}

graft_status graft_stream::flush() {
  const std::vector<Start> starts = std::exchange(held_, {});
  std::vector<uint64_t> words = std::exchange(words_, {});
  if (starts.size() < shortest_graph) return start_all(starts, handle);

  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = graphs_.try_emplace(std::move(words), nullptr);
  Handle& replay = entry->second;
  if (!is_new && (replay != nullptr || capture(starts, replay) == GRAFT_OK))
    return checked(driver().cuGraphLaunch(replay, handle), "cuGraphLaunch");
  replays = is_new;  // A capture that failed would fail again.
  const bool is_full = graphs_.size() > most_graphs;
  lock.unlock();
  if (is_full) forget();
  return start_all(starts, handle);
}

void graft_stream::forget() {
  const std::lock_guard lock(mutex_);
  // One that is in flight is freed when it ends.
  for (const auto& [words, replay] : std::exchange(graphs_, {}))
    if (replay != nullptr) driver().cuGraphExecDestroy(replay);
}
