// What the engine says on stderr: warnings, and progress during a long wait.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace graft {

void warn(const std::string& message);

/// Once it has lived two seconds, shows a line such as "compiling kernels 7/20, 3 s" and erases it
/// at the end. Silent unless stderr is a terminal.
class Progress {
 public:
  explicit Progress(std::string activity, size_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Starts the next part of the same wait.
  void begin(std::string activity, size_t total = 0);
  void advance() { ++done_; }

 private:
  void display(int depth);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::string activity_;
  size_t total_;
  std::atomic<size_t> done_ = 0;
  bool finished_ = false;
  std::thread thread_;
};

}  // namespace graft
