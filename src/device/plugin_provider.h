// A provider that lives in a plugin.
#pragma once

#include <memory>

#include "device/provider.h"

namespace graft {

/// Null, with a warning, if it is too new for this engine.
std::unique_ptr<Provider> plugin_provider(Device& device, const graft_provider& calls);

}  // namespace graft
