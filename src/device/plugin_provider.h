// A provider that lives in a plugin.
#pragma once

#include <memory>

#include "device/provider.h"

namespace graft {

std::unique_ptr<Provider> plugin_provider(Device& device, const graft_provider& calls);

}  // namespace graft
