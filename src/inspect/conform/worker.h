// A child process that does jobs, and may crash or hang over any of them.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

namespace graft::conform {

class Worker {
 public:
  /// `serve` runs in the child, which may be silent for `patience` seconds.
  Worker(std::function<std::string(size_t job)> serve, double patience);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Starts a child if there is none. Throws what `serve` threw, or how the child ended.
  std::string ask(size_t job);
  /// The end of what the child printed over the last job.
  std::string printed() const;
  void stop();

 private:
  void start();
  [[noreturn]] void serve_until_stopped();
  /// Kills the child, unless it is dead, and gives its status.
  int reap();

  const std::function<std::string(size_t)> serve_;
  const double patience_;
  int log_, channel_ = -1;
  pid_t child_ = 0;
};

/// In a child: says what a crash or a hang from now on is to be blamed on, and restarts the clock.
void announce(std::string_view activity);

}  // namespace graft::conform
