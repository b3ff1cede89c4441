// Telling the user of work that left the requested device.
#pragma once

#include "compile/fuse.h"
#include "compile/program.h"

namespace graft {

/// One for each node of the user's model that the host computes, in whole or in part.
std::vector<Fallback> find_fallbacks(const Placed& placed, const Fusion& fusion);

/// One line on those that the user did not ask for; empty if there are none.
std::string summarise(const std::vector<Fallback>& fallbacks, const Device& requested);

}  // namespace graft
