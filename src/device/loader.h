// Finding and loading plugins.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "base/options.h"
#include "graft/plugin.h"

namespace graft {

/// A plugin stays loaded until the process ends.
struct Plugin {
  std::string name;
  std::string path;  ///< Empty for a built-in one.
  graft_plugin calls;
  std::vector<OptionSpec> options;
};

/// "npu:1" is the plugin "npu" and the index 1.
std::pair<std::string, int> split_device(const std::string& wanted);
bool is_plugin_path(const std::string& wanted);

/// The path of each plugin's file, by the name in it: libgraft_NAME.so.
std::map<std::string, std::string> installed_plugins(const Settings& settings);
/// By name or by path.
Plugin load_plugin(const std::string& wanted, const Settings& settings);

/// Registers the ops of the device's plugin, and of those in the option `custom_ops`.
void load_custom_ops(const Settings& settings);

/// What the plugin said when a call on this thread last failed.
std::string last_plugin_message();

/// A struct of the ABI at today's size. What an older plugin lacks is zero.
template <class T>
T extended(const T& theirs) {
  T ours{};
  std::memcpy(&ours, &theirs, std::min(theirs.size, sizeof ours));
  return ours;
}

}  // namespace graft
