// How a Program runs, in the terms of the user's model.
#pragma once

#include <string>

#include "runtime/runner.h"

namespace graft {

/// The JSON of `Session::explain`.
std::string report(const RunRecord& run, const Device& device);

}  // namespace graft
