// From kernels to a list of steps over slots.
#pragma once

#include "compile/fuse.h"
#include "compile/program.h"

namespace graft {

/// `kernels` has a step for each group of `fusion`. Gives them their slots, and puts them in
/// `program` with the copies that they need between memories.
void schedule(Program& program, const Fusion& fusion, std::vector<Step> kernels);

}  // namespace graft
