// Testing a device against `ref`, and against what plugin.h promises.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/options.h"

namespace graft::conform {

struct Verdict {
  enum class Result {
    passed,
    failed,
    unsupported,
    moot,  ///< The engine would never ask this of the device. It is left out of the report.
  };

  Result result = Result::passed;
  std::string detail;      ///< Why it failed, or was refused.
  bool saturates = false;  ///< It gave the largest finite number in place of an infinity.
};

struct Finding {
  std::string name;  ///< Its parts are separated by slashes, the broadest first.
  Verdict verdict;
};

/// An op of typical models that the device leaves to the host.
struct Gap {
  std::string op;
  std::vector<std::string> types;
  std::vector<std::string> parts;   ///< Of a composite: the refused primitives that would do too.
  double cnn = 0, transformer = 0;  ///< Its share of the work, from 0 to 1.
};

struct Report {
  std::string device, description;
  /// Runs conform with the same options.
  std::string command;
  std::vector<Finding> findings;
  bool is_filtered = false;
  /// The most rewarding first. A filtered run does not look for them.
  std::optional<std::vector<Gap>> gaps;

  size_t count(Verdict::Result result) const;
  std::string rerun(const Finding& finding) const;
  std::string str() const;
};

/// Runs the case that is named `filter`, or else all whose names contain it. Only child processes
/// load the plugin.
Report run(const Settings& settings, const std::string& filter);

}  // namespace graft::conform
