// The calls into one open device, and whether they can still be trusted.
#pragma once

#include <sys/types.h>

#include <atomic>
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
    if (plugin.calls.bind != nullptr) plugin.calls.bind(handle_);
    const Unbinding after{plugin.calls.unbind};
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

 private:
  struct Unbinding {
    void (*unbind)();
    ~Unbinding() {
      if (unbind != nullptr) unbind();
    }
  };

  /// Gives the reason if it cannot.
  std::string set_overflow_mode(const std::string& wish) const;

  graft_device* handle_ = nullptr;
  pid_t process_;
  std::atomic<bool> lost_ = false, abandoned_ = false;
  mutable ForkSafeMutex mutex_;
  std::string reason_;
};

/// The values of a plugin's options, in order.
std::vector<std::string> option_values(const Plugin& plugin, const Settings& settings);

}  // namespace graft
