// Checking a collective, by doing it again over the job's own network.
#pragma once

#include "runtime/debug/launch.h"

namespace graft {

/// Every rank of its group must call this. Throws if the result is wrong.
void check_collective(const Launched& launched);

}  // namespace graft
