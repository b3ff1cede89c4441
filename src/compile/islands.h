// Work that a device could do, but that would cost more to bring there than it saves.
#pragma once

#include "compile/place.h"

namespace graft {

/// An island is a connected piece of the device's work that borders on the host's. Marks, by value
/// id, those that the host would finish sooner. Empty if there are none.
std::vector<Exile> find_small_islands(const Placed& placed, const Placer& placer);

}  // namespace graft
