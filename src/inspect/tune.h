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

/// Runs the model once, and gives the seconds that this took, which are more than 0.
using Stopwatch = std::function<double(Runner&, const NamedTensors&)>;
double time_by_the_clock(Runner& runner, const NamedTensors& inputs);

/// Each winner is stored as soon as it is known. `inputs_for` gets the model's ports.
Tuned tune(const std::string& path, const Settings& settings, double seconds,
           const std::function<NamedTensors(const std::vector<Port>&)>& inputs_for,
           Stopwatch stopwatch = time_by_the_clock);

}  // namespace graft
