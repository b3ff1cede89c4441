#include "pool.h"

#include <pthread.h>

#include <chrono>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

namespace graft::cpu {
namespace {

/// Waking a sleeper takes some 70 microseconds, and most kernels follow each other far sooner.
constexpr std::chrono::microseconds patience(1000);

/// How many forks lie between the first process and this one.
std::atomic<int> generation = 0;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++generation; });

/// Spins until `done` or out of patience. With more threads than cores, the one that is waited for
/// may need this core, so a long wait yields it.
template <class Done>
bool spin_until(Done done) {
  std::chrono::steady_clock::time_point deadline;
  for (int turn = 1; !done(); ++turn) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("isb");  // Most cores ignore `yield`.
#endif
    if (turn % 256 != 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (turn == 256) deadline = now + patience;
    if (now > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

class Pool::Crew {
 public:
  explicit Crew(int threads) : shares_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker)
        threads_.emplace_back([this, worker] { serve(worker); });
    } catch (const std::system_error&) {
      // The shares of those that did not start are stolen by the rest.
    }
  }
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    stopping_ = true;
    round_ += 2;
    round_.notify_all();
  }

  bool is_inherited() const { return born_ != generation; }

  void rest() { resting_.store(true, std::memory_order_relaxed); }

  bool run(int64_t count, Task task, const void* context) {
    if (taken_.exchange(true)) return false;
    task_ = task;
    context_ = context;
    const auto shares = static_cast<int64_t>(shares_.size());
    for (int64_t i = 0; i < shares; ++i) {
      shares_[i].next.store(i * count / shares, std::memory_order_relaxed);
      shares_[i].end = (i + 1) * count / shares;
    }
    resting_.store(false, std::memory_order_relaxed);
    ++round_;
    if (sleepers_ > 0) round_.notify_one();
    work(0);
    // Closing first means that a worker who is late never holds up the caller.
    ++round_;
    while (!spin_until([&] { return working_ == 0; })) continue;
    taken_.store(false, std::memory_order_release);
    return true;
  }

 private:
  /// Each worker starts on its own stretch, where its cache holds what the last kernel wrote.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void work(int worker) {
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(worker + i) % shares_.size()];
      while (share.next.load(std::memory_order_relaxed) < share.end)
        if (const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
            task < share.end)
          task_(context_, task, worker);
    }
  }

  void serve(int worker) {
    for (uint32_t seen = 0; !stopping_;) {
      spin_until([&] { return round_ != seen || resting_.load(std::memory_order_relaxed); });
      if (round_ == seen) {
        ++sleepers_;
        round_.wait(seen);
        // Each waking costs the waker microseconds, so the caller only wakes the first.
        if (--sleepers_ > 0) round_.notify_all();
      }
      seen = round_;
      if (seen % 2 == 0) continue;
      ++working_;
      if (round_ == seen) work(worker);
      --working_;
    }
  }

  const int born_ = generation;
  std::vector<Share> shares_;
  std::atomic<bool> taken_ = false, stopping_ = false;
  alignas(64) std::atomic<uint32_t> round_ = 0;  // Odd while there are tasks to take.
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<bool> resting_ = false;
  std::atomic<int> sleepers_ = 0;
  alignas(64) std::atomic<int> working_ = 0;
  std::vector<std::jthread> threads_;
};

// After a fork the crew's threads do not exist. It can only be abandoned.
Pool::~Pool() {
  if (Crew* own = crew_; own != nullptr && !own->is_inherited()) delete own;
}

Pool::Crew* Pool::crew() {
  Crew* current = crew_;
  if (current != nullptr && !current->is_inherited()) return current;
  auto fresh = std::make_unique<Crew>(threads_);
  return crew_.compare_exchange_strong(current, fresh.get()) ? fresh.release() : current;
}

void Pool::rest() {
  if (Crew* current = crew_) current->rest();
}

void Pool::run(int64_t count, Task task, const void* context) {
  if (count > 1 && threads_ > 1 && crew()->run(count, task, context)) return;
  for (int64_t i = 0; i < count; ++i) task(context, i, 0);
}

}  // namespace graft::cpu
