// Where the time of a run goes, and how near each kernel comes to its device's limits.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "runtime/runner.h"

namespace graft {

/// Runs the model `runs` times, with each step on its own. Gives `kernels`, `total` and `limits`,
/// as docs/running.md describes them.
nlohmann::ordered_json profile(Runner& runner, const std::map<std::string, Tensor>& inputs,
                               int64_t runs, const Settings& settings);

}  // namespace graft
