// The calls into one open device, and whether they can still be trusted.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/fork.h"
#include "device/loader.h"

namespace graft {

class Driver {
 public:
  Driver(Plugin plugin, int index, const Settings& settings);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  template <class Function, class... Arguments>
  auto call(Function* function, Arguments... arguments) const {
    if (plugin.calls.bind != nullptr && !is_absent) plugin.calls.bind(handle_);
    const Unbinding after{is_absent ? nullptr : plugin.calls.unbind};
    return function(handle_, arguments...);
  }
  /// A call that gives something back. It is left out if work may still be using that.
  template <class Function, class... Things>
  void release(Function* function, Things*... things) const {
    if (function != nullptr && !is_abandoned()) call(function, things...);
  }
  void check(graft_status status, std::string_view activity) const;

  bool has_own_memory() const { return plugin.calls.wrap == nullptr; }
  bool has_streams() const { return has_own_memory() && plugin.calls.create_stream != nullptr; }

  /// Whether a number was held at the end of its range since the last call.
  bool take_saturation() const;
  /// The same since the last call of either, which leaves the answer of that one as it would be.
  bool peek_saturation() const;

  /// Notes that `work` has ended once the event has passed, so that a timeout can name it.
  void leave_mark(std::shared_ptr<graft_event> event, std::string work);
  /// The oldest such work that has not ended; empty if there is none.
  std::string first_unfinished();

  /// Asynchronous work has failed, so nothing on the device can be trusted any more.
  void lose(const std::string& reason);
  /// The same, when there is no telling if that work will ever end. It is cancelled, if the plugin
  /// can do that. Otherwise the device is abandoned.
  void halt(const std::string& reason);
  bool is_usable() const { return !lost_ && !is_abandoned(); }
  void check_usable() const;
  /// Whether it may go on using all that it was given, for ever.
  bool is_abandoned() const;

  const Plugin plugin;
  const int index;
  const std::string name;
  const std::optional<double> timeout;
  const size_t most_streams;  ///< Of one run.
  const bool is_absent;       ///< Whether it only compiles, for a chip that need not be there.

 private:
  struct Unbinding {
    void (*unbind)();
    ~Unbinding() {
      if (unbind != nullptr) unbind();
    }
  };

  void open(const Settings& settings);
  void forget_passed_marks();
  /// Gives the reason if it cannot.
  std::string set_overflow_mode(const std::string& wish) const;

  graft_device* handle_ = nullptr;
  pid_t process_;
  std::atomic<bool> lost_ = false, abandoned_ = false;
  mutable std::atomic<bool> has_saturated_ = false;
  mutable ForkSafeMutex mutex_;
  std::string reason_;
  std::deque<std::pair<std::shared_ptr<graft_event>, std::string>> marks_;
};

/// The values of a plugin's options, in order.
std::vector<std::string> option_values(const Plugin& plugin, const Settings& settings);

}  // namespace graft
