// What `graft tune` has found to be faster, and where that is kept.
#pragma once

#include <map>
#include <string>

#include "device/device.h"

namespace graft {

struct Tuning {
  std::map<uint64_t, int> variants;  ///< By the signature of a kernel's anchor.
  /// By the name of a user's node, as in `provider_ops`.
  std::map<std::string, std::string> providers;

  bool operator==(const Tuning&) const = default;
};

/// Tells apart the graphs, first sizes, devices and options that are tuned each by itself.
std::string tuning_key(const Graph& imported, const Device& device, const Settings& settings);

/// Empty if there is none, or if its file is damaged or of another version.
Tuning load_tuning(const std::string& key, const Settings& settings);
void store_tuning(const std::string& key, const Tuning& tuning, const Settings& settings);
bool has_any_tuning(const Settings& settings);

}  // namespace graft
