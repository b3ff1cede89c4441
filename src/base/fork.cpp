#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace graft {
namespace {

// The number of delays in force, or -1 during a fork. A delay may always join others, so nesting
// cannot deadlock.
std::atomic<int> delays = 0;
// A function that is being traced may fork, and must not wait for itself.
thread_local int own_delays = 0;

void pause() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

void before_fork() {
  for (int idle = own_delays; !delays.compare_exchange_strong(idle, -1); idle = own_delays) pause();
}

void after_fork() { delays = own_delays; }

void begin_delay() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(before_fork, after_fork, after_fork);
  for (;;) {
    int count = delays;
    if (count < 0) {
      pause();
    } else if (delays.compare_exchange_weak(count, count + 1)) {
      ++own_delays;
      return;
    }
  }
}

void end_delay() {
  --own_delays;
  --delays;
}

}  // namespace

void ForkSafeMutex::lock() {
  begin_delay();
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  end_delay();
}

ForkDelay::ForkDelay() { begin_delay(); }
ForkDelay::~ForkDelay() { end_delay(); }

}  // namespace graft
