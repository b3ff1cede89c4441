// The model that a command works on, and its inputs: read from files, or else generated.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "cli/command.h"
#include "graft/graft.h"

namespace graft {

struct ModelFlags {
  std::string model;
  std::vector<std::string> files, shapes;
  int64_t seed = 0;

  /// These flags, then the command's `own`.
  std::vector<Flag> with(const std::vector<Flag>& own);
  /// A tensor for every port. Says on stderr which ones were generated.
  NamedTensors inputs(const std::vector<Port>& ports, int64_t batch = 1) const;
  /// Whether `path` is the model or an input file.
  bool reads(const std::string& path) const;
};

}  // namespace graft
