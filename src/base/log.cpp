#include "base/log.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <utility>

#include "base/format.h"

namespace graft {
namespace {

constexpr const char* erase_line = "\r\033[K";

// The innermost wait knows most, so it takes the line from those around it.
std::atomic<int> open_waits = 0;

bool on_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace

void warn(const std::string& message) {
  std::fprintf(stderr, "%sgraft: warning: %s\n", on_terminal() ? erase_line : "", message.c_str());
}

Progress::Progress(std::string activity, size_t total)
    : activity_(std::move(activity)), total_(total) {
  if (on_terminal()) thread_ = std::thread([this, depth = ++open_waits] { display(depth); });
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  wake_.notify_one();
  thread_.join();
  --open_waits;
}

void Progress::begin(std::string activity, size_t total) {
  const std::lock_guard lock(mutex_);
  activity_ = std::move(activity);
  total_ = total;
  done_ = 0;
}

void Progress::display(int depth) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (wake_.wait_for(lock, 2s, [&] { return finished_; })) return;
  do {
    if (depth < open_waits) continue;
    const std::string count = total_ == 0 ? "" : sformat(" {}/{}", done_.load(), total_);
    const auto seconds = (std::chrono::steady_clock::now() - start) / 1s;
    std::fputs(sformat("{}{}{}, {} s", erase_line, activity_, count, seconds).c_str(), stderr);
  } while (!wake_.wait_for(lock, 200ms, [&] { return finished_; }));
  std::fputs(erase_line, stderr);
}

}  // namespace graft
