// Interrupting long work, such as a compilation, on all the threads that share it.
#pragma once

#include <functional>
#include <memory>

namespace graft {

/// While one lives, it is its thread's.
class Alarm {
 public:
  struct Bell;

  /// For a thread that helps the one whose `current()` this was.
  explicit Alarm(std::shared_ptr<Bell> bell);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  /// During `work`, `poll` is called on this thread, about ten times a second. What it throws ends
  /// the work, and then leaves this call.
  static void during(const std::function<void()>& poll, const std::function<void()>& work);

  /// Null outside `during`.
  static const std::shared_ptr<Bell>& current();
  static bool has_rung();
  /// Throws if it has. That is no `Error`, so that nobody takes it for a failure to work around.
  static void check();

 private:
  std::shared_ptr<Bell> outer_;
};

}  // namespace graft
