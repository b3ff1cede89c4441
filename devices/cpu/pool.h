// Threads that share a kernel's tasks.
#pragma once

#include <atomic>
#include <cstdint>

namespace graft::cpu {

class Pool {
 public:
  using Task = void (*)(const void* context, int64_t task, int worker);

  explicit Pool(int threads) : threads_(threads) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// Returns when tasks 0 to `count` - 1 are done. The caller works too, as worker 0; if another
  /// caller has the pool, it works alone.
  void run(int64_t count, Task task, const void* context);
  /// Between calls of `run` the workers spin for a while. This sends them to sleep at once.
  void rest();

 private:
  class Crew;

  Crew* crew();

  int threads_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace graft::cpu
