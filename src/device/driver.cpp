#include "device/driver.h"

#include <unistd.h>

#include "base/error.h"

namespace graft {

std::vector<std::string> option_values(const Plugin& plugin, const Settings& settings) {
  std::vector<std::string> values;
  for (const OptionSpec& spec : plugin.options) values.push_back(settings.value(spec));
  return values;
}

Driver::Driver(Plugin loaded, int index, const Settings& settings)
    : plugin(std::move(loaded)),
      index(index),
      name(index == 0 ? plugin.name : sformat("{}:{}", plugin.name, index)),
      timeout(settings.timeout),
      most_streams(settings.streams),
      is_absent(settings.target.has_value()),
      process_(getpid()) {
  open(settings);
  if (const std::string refusal = set_overflow_mode(settings.overflow); !refusal.empty()) {
    release(plugin.calls.close);
    throw bad_input("the device '{}' cannot have overflow={}: {}", name, settings.overflow, refusal)
        .remedy("leave the option out");
  }
}

void Driver::open(const Settings& settings) {
  if (is_absent && plugin.calls.open_target == nullptr)
    throw bad_input("the plugin '{}' cannot compile for a device that is absent", plugin.name)
        .remedy("compile on the device, without --target");
  int32_t count = index + 1;
  if (!is_absent) check(plugin.calls.count(&count), "be found");
  if (index >= count)
    throw bad_input("there is no device '{}:{}': its plugin has {}", plugin.name, index, count)
        .remedy("devices count from 0");

  const std::vector<std::string> values = option_values(plugin, settings);
  std::vector<const char*> texts;
  for (const std::string& value : values) texts.push_back(value.c_str());
  const graft_settings chosen{sizeof chosen, index, settings.threads, texts.data(),
                              settings.debugging.wants_symbols() ? 1 : 0};
  const graft_status status =
      settings.target ? plugin.calls.open_target(&chosen, settings.target->c_str(), &handle_)
                      : plugin.calls.open(&chosen, &handle_);
  if (status == GRAFT_REFUSED)
    throw bad_input("the device '{}' refuses its options: {}", name, last_plugin_message());
  check(status, "be opened");
}

std::string Driver::set_overflow_mode(const std::string& wish) const {
  if (wish == "auto") return "";
  const graft_overflow_mode mode = wish == "ieee" ? GRAFT_OVERFLOW_IEEE : GRAFT_OVERFLOW_SATURATE;
  if (plugin.calls.set_overflow_mode != nullptr)
    return call(plugin.calls.set_overflow_mode, mode) == GRAFT_OK
               ? ""
               : "it refuses: " + last_plugin_message();
  graft_overflow_mode own = GRAFT_OVERFLOW_IEEE;
  if (int32_t flag = 0; plugin.calls.take_overflow != nullptr)
    call(plugin.calls.take_overflow, &own, &flag);
  return own == mode ? "" : "it has only the other mode";
}

bool Driver::take_saturation() const {
  peek_saturation();
  return has_saturated_.exchange(false);
}

bool Driver::peek_saturation() const {
  graft_overflow_mode mode = GRAFT_OVERFLOW_IEEE;
  int32_t flag = 0;
  if (plugin.calls.take_overflow != nullptr)
    check(call(plugin.calls.take_overflow, &mode, &flag), "tell of overflows");
  if (mode != GRAFT_OVERFLOW_SATURATE || flag == 0) return false;
  return has_saturated_ = true;
}

void Driver::forget_passed_marks() {
  while (!marks_.empty() && call(plugin.calls.has_passed, marks_.front().first.get()) != 0)
    marks_.pop_front();
}

void Driver::leave_mark(std::shared_ptr<graft_event> event, std::string work) {
  const std::lock_guard lock(mutex_);
  forget_passed_marks();
  marks_.emplace_back(std::move(event), std::move(work));
}

std::string Driver::first_unfinished() {
  const std::lock_guard lock(mutex_);
  forget_passed_marks();
  return marks_.empty() ? "" : marks_.front().second;
}

Driver::~Driver() {
  marks_.clear();
  release(plugin.calls.close);
}

void Driver::check(graft_status status, std::string_view activity) const {
  if (status != GRAFT_OK)
    throw failure("the device '{}' cannot {}: {}", name, activity, last_plugin_message());
}

void Driver::lose(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!lost_) reason_ = reason;
  lost_ = true;
}

void Driver::halt(const std::string& reason) {
  lose(reason);
  if (plugin.calls.cancel == nullptr) abandoned_ = true;
  release(plugin.calls.cancel);
}

// Whatever serves the streams stays behind in the parent of a fork.
bool Driver::is_abandoned() const { return abandoned_ || (has_streams() && getpid() != process_); }

void Driver::check_usable() const {
  if (is_usable()) return;
  if (!lost_)
    throw failure("the device '{}' was opened before a fork, which its streams do not survive",
                  name)
        .remedy("open a new session in this process");
  const std::lock_guard lock(mutex_);
  throw failure("the device '{}' is lost: {}", name, reason_)
      .remedy("open a new session, which opens the device afresh");
}

}  // namespace graft
