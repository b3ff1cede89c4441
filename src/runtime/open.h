// From a file of any kind to its Runner.
#pragma once

#include "runtime/runner.h"

namespace graft {

/// With its preprocessing. A model that is given as bytes has no path.
std::unique_ptr<Model> open_model(std::shared_ptr<const FileBytes> file,
                                  const std::optional<std::string>& path, const Settings& settings);

/// Also for a compiled model.
std::unique_ptr<Runner> open_runner(std::shared_ptr<const FileBytes> file,
                                    const std::optional<std::string>& path,
                                    const Settings& settings);

}  // namespace graft
