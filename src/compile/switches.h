// Which optimisations are on: the options `optimization`, `fusion`, `switches` and their file.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "transform/rewrite.h"

namespace graft {

/// The ways in which nodes come to share a kernel.
namespace fusion {
constexpr std::string_view consumers = "fuse-consumers", producers = "fuse-producers",
                           siblings = "fuse-siblings", epilogues = "library-epilogues",
                           subgraphs = "whole-subgraphs";
}  // namespace fusion

struct Switch {
  std::string name;
  std::string group;  ///< Its name switches them all.
};

const std::vector<Switch>& all_switches();

class Switches {
 public:
  /// All are on.
  Switches() = default;
  explicit Switches(const Settings& settings);

  bool is_on(std::string_view name) const { return !off_.contains(name); }
  Rules those_on(Rules rules) const;

 private:
  void set(const std::string& name, bool on);
  void read_file(const std::string& path);

  std::set<std::string, std::less<>> off_;
  std::vector<std::string> foreign_;  ///< Ascend's passes that have no counterpart.
};

}  // namespace graft
