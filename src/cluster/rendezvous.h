// A rank's line to the hub.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/tensor.h"
#include "cluster/hub.h"

namespace graft {

class Socket;

/// Its thread runs for the rest of the process, so it is never destroyed.
class Rendezvous {
 public:
  /// What the hub last told of the ranks.
  struct News {
    Ints absent, left;
    Ints silent;              ///< Their hearts have stopped.
    Ints away;                ///< They are at their own work, and wait for nobody.
    bool is_excused = false;  ///< Whether any does work that has a time limit of its own.
    std::string failure;      ///< The first that any has met.
  };

  /// Returns when all ranks are there. `poll` may throw.
  static Rendezvous& open(const Seat& seat, double timeout, const std::function<void()>& poll);

  int64_t rank() const { return rank_; }
  /// By which the other ranks can reach this one.
  const std::string& address() const { return address_; }

  void set(const std::string& key, std::string_view bytes);
  /// Waits for it, unless the job fails.
  std::string get(const std::string& key);

  News news() const;
  /// Ends the job, and gives the reason for which it has: another may have come first.
  std::string fail(const std::string& reason);
  /// Lingers a moment for the others, who may still be reading what this rank has sent.
  void leave();

  std::atomic<int> waiting = 0, excused = 0;  ///< Threads.

 private:
  explicit Rendezvous(Seat seat);
  void dial(const std::function<bool()>& is_late);
  void listen();

  const Seat seat_;
  const std::unique_ptr<Socket> socket_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  int64_t rank_ = -1;
  std::string address_;
  News news_;
  std::chrono::steady_clock::time_point heard_;
  std::map<std::string, std::string> values_;
  bool is_cut_off_ = false;
};

}  // namespace graft
