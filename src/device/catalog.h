// What is installed: the answer to `graft devices` and `graft options`.
#pragma once

#include <string>
#include <vector>

#include "base/options.h"

namespace graft {

struct CatalogEntry {
  std::string name;    ///< As the `device` option takes it.
  std::string plugin;  ///< The path of its plugin; empty for a built-in device.
  std::string description;
  std::string problem;  ///< Why it cannot be used; empty if it can.
  /// Each provider's name and kind.
  std::vector<std::pair<std::string, std::string>> providers;
};

std::vector<CatalogEntry> list_devices(const Settings& settings);

/// The engine's options, then those of every plugin that loads.
std::vector<OptionSpec> list_options(const Settings& settings);

/// Refuses a `PLUGIN.NAME` that neither the chosen device nor any installed plugin has.
void check_plugin_options(const Settings& settings);

}  // namespace graft
