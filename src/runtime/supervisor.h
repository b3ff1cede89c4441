// A timeout for kernels that block the thread which launches them.
#pragma once

#include <atomic>

#include "compile/program.h"
#include "runtime/watch.h"

namespace graft {

/// The steps run on a thread of their own, while the caller's watches the clock.
class Supervisor {
 public:
  /// Unless they `may_stop`, the steps end early only if one hangs.
  Supervisor(const Program& program, Watch& watch, bool may_stop)
      : program_(program), watch_(watch), may_stop_(may_stop) {}

  void see_through(std::function<void()> steps);
  /// For that thread, before each step. Throws if it is to stop.
  void announce(size_t step);
  /// Whether the thread was left in a kernel. The device is then lost.
  bool has_given_up() const { return has_given_up_; }

 private:
  const Program& program_;
  Watch& watch_;
  const bool may_stop_;
  std::atomic<size_t> step_ = 0;
  std::atomic<bool> is_stopped_ = false;
  bool has_given_up_ = false;
};

}  // namespace graft
