// Surviving `fork` while other threads are inside the engine.
#pragma once

#include <mutex>

namespace graft {

/// A mutex that no thread holds at the moment of a `fork`, so the child finds it free and what it
/// guards whole. They may nest.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

/// While one lives, `fork` waits. Threads that its thread starts and joins are covered by it.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

}  // namespace graft
