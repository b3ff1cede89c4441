// What a device lacks for typical models, and how much that matters.
#pragma once

#include "device/device.h"
#include "inspect/conform/conform.h"

namespace graft::conform {

/// Those in f32 come first, as models are published in it.
std::vector<Gap> find_gaps(const Device& device);

}  // namespace graft::conform
