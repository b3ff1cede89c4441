// The ranks that a launcher has started together. A process is in one job, for all its life.
//
// Bytes move on one thread, in the order in which they were posted. Nobody else ever blocks on the
// network, so that a wait can end when a rank dies, when time is up, and on Ctrl-C.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "base/options.h"
#include "cluster/exchange.h"
#include "cluster/rendezvous.h"

namespace graft {

class Transport;

/// How one thread waits. While it lives, it is that thread's way.
class Patience {
 public:
  /// `poll` is called now and then, and may throw. Without a timeout, it is half an hour.
  Patience(std::optional<double> timeout, std::function<void()> poll);
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;
  ~Patience();

  static const Patience& current();

  const double timeout;
  const std::function<void()> poll;

 private:
  const Patience* outer_;
};

class Job {
 public:
  /// The first call waits for all the ranks. Without a launcher, the job has one.
  static Job& join(const Settings& settings);
  /// A job of this process alone, beside the one that it has joined.
  static Job& alone();
  /// Null until then.
  static Job* joined();
  /// It must have been joined.
  static Job& current();

  const Seat& seat() const { return seat_; }
  int64_t rank() const { return rank_; }
  int64_t size() const { return seat_.size; }
  Ints everyone() const;

  // The network's thread.

  /// Queues work for it, and gives the count of all so far.
  uint64_t post(std::function<void()> work);
  bool has_done(uint64_t count) const;
  /// If it throws, the job has failed, and that thread may go on using all that it was given.
  void wait(uint64_t count);
  /// Only on that thread. It first checks that all the ranks have the same in mind.
  void carry_out(const Exchange& exchange, const void* from, void* to);

  // Any other.

  /// Posts one exchange, and waits for it.
  void exchange(const Exchange& exchange, const Tensor& from, const Tensor& to);
  /// For an exchange by other means: checks that all have the same in mind, and gives their
  /// numbers.
  Ints announce(const Exchange& exchange, int64_t number);
  /// Every rank does its work, and gets what each has made, in their order. If that fails on any,
  /// it throws on all, and they are still in step. All must give the same `purpose`.
  std::vector<std::string> together(const std::string& purpose,
                                    const std::function<std::string()>& work);
  /// Waits for something that depends on these ranks, and fails the job if it does not come.
  void await(const std::function<bool()>& is_done, const std::string& title, const Ints& ranks);
  bool has_failed() const { return rendezvous_ != nullptr && !rendezvous_->news().failure.empty(); }
  /// For a rank that cannot keep in step any more. The others fail with this reason.
  void abandon(const std::string& reason);

  /// While one lives, the other ranks' time stands still.
  class Excuse {
   public:
    Excuse();
    Excuse(const Excuse&) = delete;
    Excuse& operator=(const Excuse&) = delete;
    ~Excuse();

   private:
    Rendezvous* line_;
  };

 private:
  /// What is being waited for.
  struct Errand {
    std::string title;
    Ints ranks;
    bool has_all = false;  ///< Whether they are all known to have come.
    bool operator==(const Errand&) const = default;
  };

  explicit Job(Seat seat);
  void serve();
  std::vector<std::string> roll_call(const std::string& title, const std::string& own);
  /// Gives each rank's number.
  Ints meet(const Ints& ranks, const std::string& title, int64_t number);
  /// `look` waits a moment, and gives nothing once it is over. Its number tells of progress.
  void watch(const std::function<std::optional<std::pair<Errand, uint64_t>>()>& look);

  const Seat seat_;
  const int process_;
  Rendezvous* rendezvous_ = nullptr;  ///< Null for a job of one.
  int64_t rank_ = 0;
  std::shared_ptr<Transport> transport_;

  mutable std::mutex mutex_;
  std::condition_variable has_work_, has_ended_;
  std::deque<std::function<void()>> queue_;
  uint64_t done_ = 0;
  Errand errand_;
  std::string breakdown_;  ///< Of that thread, which then does nothing more.
};

/// The first rank that says something else than rank 0, or the count of all.
template <class Told>
int64_t first_to_differ(const std::vector<Told>& all) {
  return std::ranges::find_if(all, [&](const Told& each) { return each != all[0]; }) - all.begin();
}

/// This rank's part of `debug_dir`. It may not exist yet.
std::string debug_folder(const Settings& settings);

}  // namespace graft
