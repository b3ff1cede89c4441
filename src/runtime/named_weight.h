// Where a weight of the user's model has ended up.
#pragma once

#include "runtime/runner.h"

namespace graft {

/// See `Session::weight`.
Tensor named_weight(const Runner& runner, const std::string& name);

}  // namespace graft
