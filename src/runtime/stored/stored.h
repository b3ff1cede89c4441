// Compiled models: a Runner's stages, with their kernels and weights, in one `.graft` file.
#pragma once

#include "runtime/runner.h"

namespace graft::stored {

/// Writes all the stages that the runner has compiled. `sizes` tells users what those are for.
void save(const Runner& runner, const std::string& sizes, const std::string& path);

bool is_compiled(std::string_view bytes, const std::string& name);
/// The runner compiles nothing: it refuses what its stages do not cover.
std::unique_ptr<Runner> load(std::shared_ptr<const FileBytes> file, const std::string& name,
                             Settings settings);

}  // namespace graft::stored
