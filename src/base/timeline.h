// What the profiler records: spans of time on tracks, and a few amounts.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fork.h"

namespace graft {

/// It writes `trace.json` and `summary.csv` whenever a user lets go of it, and when the process
/// ends. Any thread may add to it.
class Timeline {
 public:
  using Time = std::chrono::steady_clock;

  struct Subject {
    struct Node {
      std::string name, op;
      auto operator<=>(const Node&) const = default;
    };

    std::string track, title, detail;
    /// The user's. The summary gives all the time to the first.
    std::vector<Node> nodes;
    auto operator<=>(const Subject&) const = default;
  };

  /// Takes the time from its start to its end. Without a timeline it does nothing.
  class Span {
   public:
    Span(Timeline* timeline, const std::string& track, const std::string& title);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    Timeline* timeline_;
    size_t subject_ = 0;
    Time::time_point start_;
  };

  /// A process has one for each folder.
  static std::shared_ptr<Timeline> open(const std::string& folder);

  /// Equal subjects have the same number.
  size_t enrol(Subject subject);
  void add(size_t subject, Time::time_point start, Time::time_point end);
  void count(const std::string& what, int64_t amount);

 private:
  struct Tally {
    const Subject* subject;
    int64_t calls = 0;
    Time::duration total{};
  };
  struct Event {
    size_t subject;
    Time::time_point start, end;
  };
  struct Amount {
    std::string what;
    Time::time_point time;
    int64_t amount;
  };

  explicit Timeline(std::string folder);
  /// Warns if it cannot.
  void write();
  std::string trace() const;
  std::string summary() const;

  const std::string folder_;
  const int process_;
  ForkSafeMutex mutex_;
  std::map<Subject, size_t> numbers_;
  std::vector<Tally> tallies_;  ///< By subject.
  std::vector<Event> events_;
  std::vector<Amount> amounts_;
  std::map<std::string, int64_t> last_amounts_;
  bool is_written_ = true;
};

}  // namespace graft
