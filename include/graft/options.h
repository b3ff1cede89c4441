// Settings, by name. `graft options` lists them.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <utility>

#include "graft/error.h"

namespace graft {

/// A value that is set beats one from a file, which beats the variable `GRAFT_<NAME>`.
class GRAFT_API Options {
 public:
  Options() = default;
  Options(std::initializer_list<std::pair<std::string, std::string>> values);

  /// Refuses an unknown name or value. `PLUGIN.NAME` is checked when that plugin is opened.
  Options& set(const std::string& name, const std::string& value);
  /// Reads a JSON object of names and values.
  Options& load(const std::string& path);

 private:
  friend class Settings;
  std::map<std::string, std::string> given_, from_file_;
};

}  // namespace graft
