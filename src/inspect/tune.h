// Measuring other tiles and providers for a model's kernels, and storing those that are faster.
#pragma once

#include "runtime/runner.h"

namespace graft {

struct Tuned {
  Tuning tuning;
  double before_ms = 0, after_ms = 0;
  int64_t tried = 0, wrong = 0;  ///< Candidates; and those of them that changed the outputs.
  bool is_complete = false;      ///< Whether the time was enough for all.
};

/// Each winner is stored as soon as it is known. `inputs_for` gets the model's ports.
Tuned tune(
    const std::string& path, const Settings& settings, double seconds,
    const std::function<std::map<std::string, Tensor>(const std::vector<Port>&)>& inputs_for);

}  // namespace graft
