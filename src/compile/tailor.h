// Restating nodes in the forms for which their generated kernels are fastest.
#pragma once

#include "compile/placer.h"
#include "compile/switches.h"

namespace graft {

/// Only nodes that the requested device would give to a `generated` provider change.
Graph tailor(Graph graph, Placer& placer, const Wishes& wishes, const Switches& switches,
             const FiringHook& fired);

}  // namespace graft
