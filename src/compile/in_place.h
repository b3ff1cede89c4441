// Letting an output take the memory of the input that it overwrites.
#pragma once

#include "compile/fuse.h"

namespace graft {

/// Fills `Region::in_place` where a kernel reads each old element only to make the new one, and no
/// other kernel needs it later. Such kernels move to the end, so that a run which fails or is
/// called off before them has changed nothing. An op that `is_update` keeps its place.
void overwrite_in_place(const Graph& graph, Fusion& fusion);

}  // namespace graft
