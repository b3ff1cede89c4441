// How a Program runs, in the terms of the user's model.
#pragma once

#include <string>

#include "runtime/executor.h"

namespace graft {

/// The JSON of `Session::explain`.
std::string report(const Binding& binding);

}  // namespace graft
