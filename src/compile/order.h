// Ordering the lanes of a Program by events.
#pragma once

#include "compile/program.h"

namespace graft {

/// Makes each step wait for those in other lanes that wrote what it reads, unless an earlier wait
/// has seen to that. Reusing memory needs no waits: the planner only does so where these make it
/// safe.
void order_lanes(Program& program);

}  // namespace graft
