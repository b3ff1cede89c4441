// From a file of any kind to its Runner.
#pragma once

#include "runtime/runner.h"

namespace graft {

/// With its preprocessing. A model that is given as bytes has no path.
std::unique_ptr<Model> open_model(const ModelFile& file, const Settings& settings);

/// Also for a compiled model.
std::unique_ptr<Runner> open_runner(const ModelFile& file, const Settings& settings);

}  // namespace graft
