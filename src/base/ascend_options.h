// The options of Ascend's graph engine, in our terms.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace graft {

using OptionValues = std::map<std::string, std::string>;

struct AscendOption {
  class Translation;

  std::string name;
  std::string ours;  ///< Empty if it has no meaning here.
  std::string note;  ///< How its values map, or why it has none.
  /// Without one, the value is that of our option as it is.
  void (*translate)(const std::string& value, Translation& out) = nullptr;
};

const std::vector<AscendOption>& ascend_options();
/// Null if there is none, or if we have an option of that name.
const AscendOption* find_ascend_option(const std::string& name);

/// With ours in place of Ascend's. Throws if a value is wrong, or if both of a pair are given.
OptionValues without_ascend_names(const OptionValues& given);

}  // namespace graft
